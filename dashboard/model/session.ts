import { createClient, type Client } from '../../src/client/index.ts';
import { AdminApi } from './admin-api.ts';
import { Cluster } from './cluster.ts';
import { Link } from './link.ts';
import { LoadTest } from './load-test.ts';
import { Model } from './model.ts';

/** The token is kept for this tab only, so that a reload needs no new login. */
const TOKEN_KEY = 'millrace-token';

/** The models that are available once the connection is known to be an admin's. */
export interface Workspace {
  readonly client: Client;
  readonly api: AdminApi;
  readonly cluster: Cluster;
  readonly loadTest: LoadTest;
}

export type LoginState =
  | { readonly type: 'connecting' }
  | { readonly type: 'loggedOut'; readonly problem: string | undefined }
  | { readonly type: 'notAdmin'; readonly userId: string }
  | { readonly type: 'admin'; readonly workspace: Workspace };

/** The connection to the node that served the page, and whether that node accepts its user as an admin. */
export class Session extends Model {
  readonly url: string;
  client!: Client;
  link!: Link;
  loginState!: LoginState;
  #release = (): void => {};

  /** May connect without a token, which is enough for a node without `auth` or one that takes cookies. */
  constructor(url: string) {
    super();
    this.url = url;
    this.#connect();
  }

  get hasToken(): boolean {
    return sessionStorage.getItem(TOKEN_KEY) !== null;
  }

  logIn(token: string): void {
    sessionStorage.setItem(TOKEN_KEY, token);
    this.#connect();
  }

  logOut(): void {
    sessionStorage.removeItem(TOKEN_KEY);
    this.#connect();
  }

  #connect(): void {
    const token = sessionStorage.getItem(TOKEN_KEY) ?? undefined;
    const client = createClient(this.url, { token });
    const cluster = new Cluster(client);
    const link = new Link(client, cluster);
    let loadTest: LoadTest | undefined;

    this.#setLoginState({ type: 'connecting' }, true);
    this.client = client;
    this.link = link;
    // Each failure is shown where it happens, as the state of a handle or of the connection.
    client.on('error', (error) => console.debug(error));
    const stopListening = [
      link.onChange(() => this.changed()),
      client.on('status', (status) => (status === 'closed' ? this.#onRefused() : this.changed())),
      cluster.roll.on('status', (status) => {
        if (status === 'live' && !loadTest) {
          loadTest = new LoadTest(client, link);
          this.#setLoginState({ type: 'admin', workspace: { client, api: new AdminApi(token), cluster, loadTest } });
        } else if (status === 'closed' && client.status === 'open') {
          this.#setLoginState({ type: 'notAdmin', userId: client.user!.id }, true);
        }
      }),
    ];
    this.#release = () => {
      for (const stop of stopListening) stop();
      cluster.close();
      link.close();
      void client.close();
    };
  }

  #onRefused(): void {
    const problem = this.hasToken || this.client.user ? this.client.error?.message : undefined;
    sessionStorage.removeItem(TOKEN_KEY);
    this.#setLoginState({ type: 'loggedOut', problem }, true);
  }

  #setLoginState(loginState: LoginState, endsConnection = false): void {
    if (endsConnection) this.#release();
    this.loginState = loginState;
    this.changed();
  }
}
