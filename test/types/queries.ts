// Compiled and never run.
import { createServer } from 'millrace';
import { createClient } from 'millrace/client';
import { typedHooks, useQuery } from 'millrace/react';
import { is } from './schema.ts';

interface Order {
  desk: 'fx' | 'rates';
  price: { bid: number; ask: number };
  tags: string[];
  legs: { size: number }[];
  time: Date;
  note?: string;
  parent?: Order;
}
interface Shop {
  records: { 'orders/*': Order; 'scores/*': number };
}
const { records } = createClient<Shop>('');

const top = records.query('orders/*', {
  where: {
    desk: 'fx',
    'price.bid': { $gte: 1.3 },
    'legs[0].size': 5,
    'parent.desk': { $ne: 'fx' },
    $or: [{ tags: { $contains: 'a' } }, { note: { $prefix: 'a', $exists: true } }, { time: { $lt: new Date() } }],
  },
  orderBy: [['price.bid', 'desc'], 'time'],
});
is<Order>()(top.rows[0]!.value);
void top.update({ where: { desk: { $in: ['fx', 'rates'] } }, offset: 5 });
records.query('scores/*', { where: { '': { $gt: 5 } }, orderBy: [['', 'desc']] });

const { value } = (await records.find('orders/*', { select: ['desk', 'price.bid'] })).rows[0]!;
is<'fx' | 'rates'>()(value.desk);
is<number>()(value.price.bid);
// @ts-expect-error: not selected
void value.price.ask;
// @ts-expect-error: not selected
void value.time;

// @ts-expect-error: an unknown name
records.query('odors/*');
// @ts-expect-error: an unknown path
records.query('orders/*', { where: { 'price.mid': 1 } });
// @ts-expect-error: an operand of the wrong type
records.query('orders/*', { where: { 'price.bid': { $gt: '1' } } });
// @ts-expect-error: $prefix on a number
records.query('orders/*', { where: { 'price.bid': { $prefix: '1' } } });
// @ts-expect-error: an unknown path
records.query('orders/*', { orderBy: [['size', 'asc']] });
// @ts-expect-error: an unknown path
records.query('orders/*', { select: ['size'] });
// @ts-expect-error: an unknown desk
void top.update({ where: { desk: 'bonds' } });

const untyped = createClient('').records;
is<unknown>()(untyped.query('any/*', { where: { 'a.b': { $gt: 1 }, $or: [{ c: 1 }] }, orderBy: ['a'] }).rows[0]!.value);
is<Order>()((await untyped.find<Order>('any/*', { where: { desk: 'fx' } })).rows[0]!.value);

is<Order>()(typedHooks<Shop>().useQuery('orders/*', { where: { desk: 'fx' } }).rows[0]!.value);
is<Order>()(useQuery<Order>(null).rows[0]!.value);

createServer({ rules: [{ match: 'orders/*', query: ({ user }) => user.role === 'risk' || { desk: user.desk } }] });
