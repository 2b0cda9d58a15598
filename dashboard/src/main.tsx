import { QueryClientProvider } from '@tanstack/react-query';
import { StrictMode } from 'react';
import { createRoot } from 'react-dom/client';
import '@fontsource-variable/inter/wght.css';
import './theme.css';
import './ui/ui.css';
import { queryClient } from './api/queries';
import { App } from './shell/app';
import { watchHistory } from './shell/history';
import { applyStoredTheme } from './shell/theme';

applyStoredTheme();
watchHistory();
createRoot(document.getElementById('root') as HTMLElement).render(
  <StrictMode>
    <QueryClientProvider client={queryClient}>
      <App />
    </QueryClientProvider>
  </StrictMode>,
);
