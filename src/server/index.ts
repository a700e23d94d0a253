export type { Client } from '../client/client.ts';
export { MillraceError, type ErrorCode } from '../protocol/errors.ts';
export type { User } from '../protocol/session.ts';
export type { AuthContext, AuthOptions, AuthRequest } from './config/auth.ts';
export type { Limits } from './config/limits.ts';
export type { LogOptions, ServerOptions } from './config/options.ts';
export type { Rule, RuleContext, WriteContext } from './config/rules.ts';
export type { TopicOptions } from './config/topics.ts';
export { createServer, type Server } from './server.ts';
