import { useState } from 'preact/hooks';
import type { Session } from '../model/session.ts';
import { Notice } from './parts.tsx';

/** The login screen, which is shown until the node has accepted the user as an admin. */
export function LoginScreen({ session }: { readonly session: Session }) {
  const { loginState } = session;
  const [token, setToken] = useState('');

  if (loginState.type === 'connecting') {
    return (
      <div class="card gate waiting">
        <h1>Connecting…</h1>
        {session.client.status === 'open' ? (
          <p class="muted">{session.link.problem ?? 'The node has accepted the connection'}.</p>
        ) : (
          <p class="muted">
            If this goes on, the node is down, a proxy does not pass WebSockets on, or the node's <code>origins</code>{' '}
            lacks {location.origin}.
          </p>
        )}
      </div>
    );
  }

  const onSubmit = (event: Event): void => {
    event.preventDefault();
    session.logIn(token.trim().replace(/^Bearer\s+/i, ''));
    setToken('');
  };
  return (
    <form class="card gate" onSubmit={onSubmit}>
      <h1>Log in</h1>
      <p class="muted">The dashboard is for this node's admins.</p>
      {loginState.type === 'loggedOut' && loginState.problem && <Notice tone="bad">{loginState.problem}</Notice>}
      {loginState.type === 'notAdmin' && (
        <Notice tone="bad">
          <bdi>{loginState.userId}</bdi> is not an admin. The node's options <code>auth</code> and <code>admin</code>{' '}
          say who is.
        </Notice>
      )}
      <label class="field">
        <span>Token</span>
        <input
          type="password"
          required
          autofocus
          autocomplete="off"
          value={token}
          onInput={(event) => setToken(event.currentTarget.value)}
        />
      </label>
      <button class="primary">Log in</button>
      <small class="muted">
        On a node with a JWT secret, <code>millrace token</code> signs one. It is kept in this tab only.
      </small>
    </form>
  );
}
