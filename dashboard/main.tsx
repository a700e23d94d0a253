import { render } from 'preact';
import { Session } from './model/session.ts';
import { App } from './views/app.tsx';

render(<App session={new Session(new URL('.', location.href).href)} />, document.body);
