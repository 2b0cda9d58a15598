import { Clock, LogOut, SunMoon } from 'lucide-react';
import { useEffect, useLayoutEffect, useRef } from 'react';
import { signOut } from '../api/queries';
import { PauseAnything } from '../holds/pause';
import { findProblems } from '../overview/problems';
import { formatCount } from '../ui/format';
import { useToast } from '../ui/overlays';
import { Empty } from '../ui/states';
import { switchTimes, Time } from '../ui/time';
import { Crash } from './crash';
import { savedPosition } from './history';
import { useLocation } from './location';
import { Search } from './search';
import { SECTIONS, type Section } from './sections';
import { Brand } from './sign-in';
import { switchTheme } from './theme';
import { useView } from './view';

/** `outage` says why the status could not be refreshed. */
export function Shell({ outage }: { outage?: string }) {
  const { status } = useView();
  const { hash, route, section: name } = useLocation();
  const section = SECTIONS.find((each) => each.name === name);
  const problems = findProblems(status).length;
  const main = useRef<HTMLElement>(null);

  useEffect(() => {
    document.title = `${problems > 0 ? `(${problems}) ` : ''}${section?.title ?? 'Not found'} · Gatun`;
  }, [problems, section]);

  // A new page starts at its top, for keyboards too.
  useLayoutEffect(() => {
    main.current?.focus({ preventScroll: true });
    scrollTo(0, 0);
  }, [route]);
  useLayoutEffect(() => {
    const top = savedPosition();
    if (top !== undefined) scrollTo(0, top);
  }, [hash]);

  return (
    <div className="shell">
      <div className="masthead">
        <Brand />
      </div>
      <header className="toolbar">
        <Search />
        <PauseAnything />
      </header>
      <Navigation current={section} problems={problems} />
      <main ref={main} tabIndex={-1}>
        {outage && (
          <p className="notice bad" role="alert">
            <strong>{outage}</strong> What you see is from <Time at={status.now} exact />.{' '}
            <code>gatun status</code> and <code>gatun pause</code> work without the server.
          </p>
        )}
        <Crash key={route}>
          <CurrentPage section={section} />
        </Crash>
      </main>
      <Account />
    </div>
  );
}

function CurrentPage({ section }: { section?: Section }) {
  const { item, part } = useLocation();
  if (section?.Part && item && part)
    return <section.Part id={decodeURIComponent(item)} part={decodeURIComponent(part)} />;
  if (section && !item) return <section.List />;
  if (section?.Item && item) return <section.Item id={decodeURIComponent(item)} />;
  return (
    <Empty title="There is no such page">
      <a href="#/">Go to the overview</a>
    </Empty>
  );
}

function Navigation({ current, problems }: { current?: Section; problems: number }) {
  return (
    <nav aria-label="Pages">
      {SECTIONS.map(
        (section) =>
          section.Icon && (
            <a
              key={section.name}
              href={`#/${section.name}`}
              aria-current={section === current ? 'page' : undefined}
              ref={section === current ? bringIntoView : undefined}
            >
              <section.Icon />
              {section.title}
              {section.name === '' && problems > 0 && <span className="count">{formatCount(problems)}</span>}
            </a>
          ),
      )}
    </nav>
  );
}

/** On a phone the pages are a strip that scrolls sideways. */
function bringIntoView(link: HTMLElement | null): void {
  link?.parentElement?.scrollTo({ left: link.offsetLeft - link.offsetWidth });
}

function Account() {
  const { name, scopes, only } = useView().caller;
  const toast = useToast();
  const leave = () => signOut().catch((error: Error) => toast(`Still signed in. ${error.message}`));
  return (
    <footer className="account">
      <p>
        <strong>{name}</strong>
        <span className="hint">
          {scopes.includes('admin') ? 'Admin key' : 'Read-only key'}
          {only && ', limited'}
        </span>
      </p>
      <button
        type="button"
        className="button quiet"
        title="Switch exact and relative times"
        onClick={switchTimes}
      >
        <Clock />
      </button>
      <button type="button" className="button quiet" title="Switch light and dark" onClick={switchTheme}>
        <SunMoon />
      </button>
      <button type="button" className="button quiet" title="Sign out" onClick={leave}>
        <LogOut />
      </button>
    </footer>
  );
}
