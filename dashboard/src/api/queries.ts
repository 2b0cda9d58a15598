import { QueryCache, QueryClient, useQuery } from '@tanstack/react-query';
import { isReturning } from '../shell/history';
import { hasStatus, request } from './client';
import type { Caller, Status } from './types';
import { type Params, withParams } from './url';

const LIVE_INTERVAL = 2000;
const SESSION = ['session'];

export const queryClient = new QueryClient({
  // Polling is the retry. A server on this machine answers even when the browser says it is offline.
  defaultOptions: {
    // A list is kept for half an hour, for Back to return to.
    queries: { gcTime: 30 * 60_000, retry: false, networkMode: 'always' },
    mutations: { networkMode: 'always' },
  },
  queryCache: new QueryCache({
    onError(error) {
      if (hasStatus(error, 401)) forgetSession();
    },
  }),
});

/**
 * Reads from the API. A `live` read repeats while the tab is visible. Long lists are not live, so that
 * rows stay where they are under a finger.
 */
export function useRead<Reply>(url: string, params?: Params, { live = false, enabled = true } = {}) {
  const full = withParams(url, params);
  return useQuery({
    queryKey: ['read', full],
    queryFn: () => request<Reply>(full),
    enabled,
    refetchInterval: live && LIVE_INTERVAL,
    // Back returns to the very rows that were left, unless a change has been made since.
    staleTime: () => (!live && isReturning() ? Number.POSITIVE_INFINITY : 0),
    refetchOnWindowFocus: 'always',
  });
}

export function refresh(): Promise<void> {
  return queryClient.invalidateQueries({ queryKey: ['read'] });
}

export function useStatus() {
  return useRead<Status>('v1/status', undefined, { live: true });
}

/** Makes a change. The cookie alone is not enough for that: the session's token must come with it. */
export function change<Reply>(url: string, body: object = {}, method = 'POST'): Promise<Reply> {
  const token = queryClient.getQueryData<Caller | null>(SESSION)?.csrfToken ?? '';
  const headers = { 'content-type': 'application/json', 'x-csrf-token': token };
  return request(url, { method, headers, body: JSON.stringify(body) });
}

/** Its data is `null` when nobody is signed in. */
export function useSession() {
  return useQuery({
    queryKey: SESSION,
    queryFn: () =>
      request<Caller>('session').catch((error) => (hasStatus(error, 401) ? null : Promise.reject(error))),
  });
}

export async function signIn(key: string): Promise<void> {
  const init = { method: 'POST', headers: { authorization: `Bearer ${key}` } };
  queryClient.setQueryData(SESSION, await request<Caller>('session', init));
}

export async function signOut(): Promise<void> {
  await change('session', {}, 'DELETE');
  forgetSession();
}

/** The next person at this browser must not see what the last one read. */
function forgetSession(): void {
  queryClient.setQueryData(SESSION, null);
  queryClient.removeQueries({ queryKey: ['read'] });
}
