import { useSyncExternalStore } from 'react';
import { refresh } from '../api/queries';
import { type Params, path, withParams } from '../api/url';

// Routes live after the `#`, so the server has one page to serve, under any path.

function subscribe(onChange: () => void) {
  addEventListener('hashchange', onChange);
  return () => removeEventListener('hashchange', onChange);
}

export function useLocation() {
  const hash = useSyncExternalStore(subscribe, () => location.hash);
  const [, route = '', query = ''] = /^#?\/?([^?]*)\??(.*)$/.exec(hash) ?? [];
  const [section = '', item, part] = route.split('/');
  // People paste phone numbers into links as they are.
  const params: Partial<Record<string, string>> = Object.fromEntries(
    new URLSearchParams(query.replaceAll('+', '%2B')),
  );
  return {
    route,
    section,
    hash,
    /** These two are still percent-encoded. */
    item,
    part,
    params,
    /** A link to this page with some parameters changed. It starts at the first page of results. */
    linkWith: (changes: Params) => withParams(`#/${route}`, { ...params, cursor: undefined, ...changes }),
  };
}

/** For a search, which reads afresh even if it is the one that is shown. */
export function navigate(link: string): void {
  location.hash = link;
  void refresh();
}

export const links = {
  messages: (filter?: Params) => withParams('#/messages', filter),
  address: (to: string) => withParams('#/addresses', { to }),
  provider: (name: string, params?: Params) => withParams(path`#/providers/${name}`, params),
  group: (provider: string, group: string) => path`#/providers/${provider}/${group}`,
  queue: (name: string) => path`#/queues/${name}`,
  endpoints: (filter?: Params) => withParams('#/endpoints', filter),
  topic: (name: string) => path`#/topics/${name}`,
  runs: (filter?: Params) => withParams('#/runs', filter),
  suppressions: (filter?: Params) => withParams('#/suppressions', filter),
};

const ID = /^([a-z]{3})_[0-9a-z]{9,}$/;
/** The spelling that SNS and SQS clients see, in which one digit gives the kind. */
const UUID = /^[\da-f]{8}-[\da-f]{3}([01])-4000-80[\da-f]{2}-[\da-f]{12}$/i;

const SECTION_BY_PREFIX = new Map([
  ['0', 'messages'],
  ['1', 'publications'],
  ['msg', 'messages'],
  ['pub', 'publications'],
  ['run', 'runs'],
  ['sub', 'endpoints'],
]);

/** The page of a message, publication, run or subscription. Other text has none. */
export function linkToId(id: string): string | undefined {
  const [, prefix = ''] = ID.exec(id) ?? UUID.exec(id) ?? [];
  const section = SECTION_BY_PREFIX.get(prefix);
  return section && `#/${section}/${id}`;
}
