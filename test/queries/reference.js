// Queries as docs/queries.md describes them, answered by filtering and sorting everything. It shares no code with a node.

const TYPES = ['missing', 'null', 'boolean', 'number', 'date', 'string', 'bytes', 'list', 'object'];

function typeOf(value) {
  if (value === undefined) return 'missing';
  if (value === null) return 'null';
  if (value instanceof Date) return 'date';
  if (value instanceof Uint8Array) return 'bytes';
  if (Array.isArray(value)) return 'list';
  return typeof value === 'bigint' ? 'number' : typeof value;
}

const compareTexts = (a, b) => Buffer.compare(Buffer.from(a), Buffer.from(b));

const isContainer = (value) => ['list', 'object'].includes(typeOf(value));
const valuesIn = (value) =>
  isContainer(value) ? Object.values(value).reduce((sum, each) => sum + 1 + valuesIn(each), 0) : 0;
const isLong = (value) => valuesIn(value) >= 1000;

export function compare(a, b) {
  return typeOf(a) === typeOf(b) && (isLong(a) || isLong(b)) ? isLong(a) - isLong(b) : compareShort(a, b);
}

function compareShort(a, b) {
  const type = typeOf(a);
  if (type !== typeOf(b)) return TYPES.indexOf(type) - TYPES.indexOf(typeOf(b));
  if (type === 'string') return compareTexts(a, b);
  if (type === 'bytes') return Buffer.compare(a, b);
  if (type === 'object') {
    const entries = (value) => Object.entries(value).toSorted(([one], [other]) => compareTexts(one, other));
    return compareShort(entries(a), entries(b));
  }
  if (type === 'list') {
    const differs = a.findIndex((item, index) => index < b.length && compareShort(item, b[index]) !== 0);
    return differs < 0 ? a.length - b.length : compareShort(a[differs], b[differs]);
  }
  if (Number.isNaN(a) || Number.isNaN(b)) return Number.isNaN(b) - Number.isNaN(a);
  return a < b ? -1 : a > b ? 1 : 0;
}

const stepsOf = (path) => path.split(/[.[\]]+/).filter(Boolean);

function valueAt(value, path) {
  const childOf = (parent, step) =>
    ['list', 'object'].includes(typeOf(parent)) && Object.keys(parent).includes(step) ? parent[step] : undefined;
  return stepsOf(path).reduce(childOf, value);
}

const within = (holds) => (value, operand) => typeOf(value) === typeOf(operand) && holds(compare(value, operand));
const OPERATORS = {
  $eq: within((order) => order === 0),
  $ne: (value, operand) => !OPERATORS.$eq(value, operand),
  $gt: within((order) => order > 0),
  $gte: within((order) => order >= 0),
  $lt: within((order) => order < 0),
  $lte: within((order) => order <= 0),
  $in: (value, operands) => operands.some((operand) => OPERATORS.$eq(value, operand)),
  $nin: (value, operands) => !OPERATORS.$in(value, operands),
  $exists: (value, operand) => (value !== undefined) === operand,
  $prefix: (value, operand) => typeof value === 'string' && value.startsWith(operand),
  $contains: (value, operand) => Array.isArray(value) && OPERATORS.$in(operand, value),
  $not: (value, operators) => !meets(value, operators),
};

const meets = (value, operators) => Object.entries(operators).every(([op, operand]) => OPERATORS[op](value, operand));

function matches(value, filter) {
  return Object.entries(filter).every(([key, operand]) => {
    if (key === '$and') return operand.every((each) => matches(value, each));
    if (key === '$or') return operand.some((each) => matches(value, each));
    if (key === '$not') return !matches(value, operand);
    const hasOperators = typeOf(operand) === 'object' && Object.keys(operand)[0]?.startsWith('$');
    return meets(valueAt(value, key), hasOperators ? operand : { $eq: operand });
  });
}

/** Returns `undefined` if the paths select nothing of `value`. */
function select(value, paths) {
  if (Array.isArray(value) || paths.some((steps) => steps.length === 0)) return value;
  if (typeOf(value) !== 'object') return undefined;
  const entries = Object.entries(value).map(([key, child]) => {
    const below = paths.filter(([first]) => first === key).map((steps) => steps.slice(1));
    return [key, below.length > 0 ? select(child, below) : undefined];
  });
  return Object.fromEntries(entries.filter(([, child]) => child !== undefined));
}

/** `records` are `{ name, value, version }`. */
export function answer(records, { where = {}, orderBy = [], offset = 0, limit = 100, select: paths } = {}) {
  const fields = orderBy.map((field) => (typeof field === 'string' ? [field, 'asc'] : field));
  const inOrder = (a, b) => {
    for (const [path, direction] of fields) {
      const order = compare(valueAt(a.value, path), valueAt(b.value, path));
      if (order !== 0) return direction === 'asc' ? order : -order;
    }
    return compareTexts(a.name, b.name);
  };
  const matching = [...records].filter(({ value }) => matches(value, where)).sort(inOrder);
  const rows = matching.slice(offset, offset + limit).map((row) => {
    const value = paths ? select(row.value, paths.map(stepsOf)) : row.value;
    return { ...row, value: value === undefined ? {} : value };
  });
  return { rows, count: matching.length };
}
