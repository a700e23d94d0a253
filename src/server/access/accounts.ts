import { Allowance, type Rates } from './allowance.ts';

interface Account<Login> {
  readonly logins: Set<Login>;
  allowance: Allowance | undefined;
  removal: NodeJS.Timeout | undefined;
}

/** A node's logins by user, and what the logins of one user share. */
export class Accounts<Login> {
  readonly #accounts = new Map<string, Account<Login>>();

  userIds(): string[] {
    return [...this.#accounts.keys()];
  }

  loginsOf(userId: string): Login[] {
    return [...(this.#accounts.get(userId)?.logins ?? [])];
  }

  add(userId: string, login: Login): void {
    const account = this.#accounts.get(userId);
    clearTimeout(account?.removal);
    if (account) account.logins.add(login);
    else this.#accounts.set(userId, { logins: new Set([login]), allowance: undefined, removal: undefined });
  }

  /** The user must have a login. The latest rates hold for all who share the allowance. */
  allowanceOf(userId: string, rates: Rates): Allowance {
    const allowance = (this.#accounts.get(userId)!.allowance ??= new Allowance());
    allowance.setRates(rates);
    return allowance;
  }

  delete(userId: string, login: Login): void {
    const account = this.#accounts.get(userId)!;
    account.logins.delete(login);
    if (account.logins.size > 0) return;
    // Or reconnecting would refill the allowance.
    const ms = account.allowance?.msUntilFull ?? 0;
    if (ms > 0) account.removal = setTimeout(() => this.#accounts.delete(userId), ms).unref();
    else this.#accounts.delete(userId);
  }
}
