import { MillraceProvider } from 'millrace/react';
import { StrictMode } from 'react';
import { createRoot } from 'react-dom/client';
import { App } from './app.tsx';
import { client } from './millrace.ts';

createRoot(document.getElementById('root')!).render(
  <StrictMode>
    <MillraceProvider client={client}>
      <App />
    </MillraceProvider>
  </StrictMode>,
);
