import type { Session, Workspace } from '../model/session.ts';
import { theme } from '../model/theme.ts';
import { ActivityPage } from './activity-page.tsx';
import { ClusterPage } from './cluster-page.tsx';
import { ExplorerPage } from './explorer-page.tsx';
import { LoginScreen } from './login-screen.tsx';
import { useHash, useModel } from './hooks.ts';
import { LoadTestPage } from './load-test-page.tsx';
import { Badge, Icon, Notice } from './parts.tsx';

const PAGES = [
  { hash: '#load', title: 'Load test', Page: LoadTestPage },
  { hash: '#cluster', title: 'Cluster', Page: ClusterPage },
  { hash: '#activity', title: 'Activity', Page: ActivityPage },
  { hash: '#explorer', title: 'Explorer', Page: ExplorerPage },
] as const;

export function App({ session }: { readonly session: Session }) {
  const { loginState } = useModel(session);
  const { isDark } = useModel(theme);
  const hash = useHash();
  const current = PAGES.find((page) => page.hash === hash) ?? PAGES[0];
  const workspace = loginState.type === 'admin' ? loginState.workspace : undefined;
  const outage = workspace && session.link.problem;

  return (
    <>
      <header class="top">
        <span class="brand">
          <img src="dashboard/icon.svg" alt="" />
          Millrace
        </span>
        <nav>
          {workspace &&
            PAGES.map((page) => (
              <a href={page.hash} aria-current={page === current ? 'page' : undefined}>
                {page.title}
              </a>
            ))}
        </nav>
        {workspace && <ConnectionStatus session={session} workspace={workspace} />}
        <button
          class="plain"
          aria-label={isDark ? 'Use the light theme' : 'Use the dark theme'}
          onClick={() => theme.toggle()}
        >
          <Icon name={isDark ? 'sun' : 'moon'} />
        </button>
      </header>
      {outage && <Notice tone="warn">{outage}, so this page is out of date. It recovers by itself.</Notice>}
      <main class={outage ? 'outdated' : undefined}>
        {workspace ? <current.Page workspace={workspace} url={session.url} /> : <LoginScreen session={session} />}
      </main>
    </>
  );
}

function ConnectionStatus({
  session,
  workspace: { client },
}: {
  readonly session: Session;
  readonly workspace: Workspace;
}) {
  return (
    <>
      <span class="muted address">{location.host}</span>
      <Badge tone={session.link.problem ? 'warn' : 'good'}>
        {client.status !== 'open' ? 'Disconnected' : session.link.problem ? 'Out of date' : 'Connected'}
      </Badge>
      {session.hasToken && (
        <>
          <bdi class="user">{client.user?.id}</bdi>
          <button onClick={() => session.logOut()}>Log out</button>
        </>
      )}
    </>
  );
}
