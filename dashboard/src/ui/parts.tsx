import { ChevronLeft } from 'lucide-react';
import type { ReactNode } from 'react';
import type { Lane } from '../api/types';
import { backTo } from '../shell/history';
import { links, linkToId } from '../shell/location';
import { None } from './time';
import type { Tone } from './vocabulary';

interface PageHeaderProps {
  title: ReactNode;
  about?: ReactNode;
  back?: { href: string; title: string };
  /** The page's actions. */
  children?: ReactNode;
}

export function PageHeader({ title, about, back, children }: PageHeaderProps) {
  return (
    <header className="page-header">
      <div>
        {back && (
          <a className="back" {...backTo(back.href)}>
            <ChevronLeft />
            {back.title}
          </a>
        )}
        <h1>{title}</h1>
        {about && <p className="about">{about}</p>}
      </div>
      <div className="actions">{children}</div>
    </header>
  );
}

export function Panel({
  title,
  action,
  children,
}: {
  title: string;
  action?: ReactNode;
  children: ReactNode;
}) {
  return (
    <section className="panel" aria-label={title}>
      <header>
        <h2>{title}</h2>
        {action}
      </header>
      {children}
    </section>
  );
}

export function Badge({ tone, children }: { tone: Tone; children: ReactNode }) {
  return <span className={`badge ${tone}`}>{children}</span>;
}

export function LaneTag({ lane }: { lane: Lane }) {
  return <span className={`lane ${lane}`}>{lane}</span>;
}

export function IdLink({ id }: { id: string }) {
  return (
    <a className="code" href={linkToId(id)}>
      {id}
    </a>
  );
}

export function AddressLink({ to }: { to?: string }) {
  return (
    <a className="clipped" title={to} href={to && links.address(to)}>
      {to ?? <None />}
    </a>
  );
}

/** Links that each show the same list in another way. */
export function Tabs({
  label,
  tabs,
}: {
  label: string;
  tabs: { title: string; href: string; isCurrent: boolean }[];
}) {
  return (
    <ul className="tabs" aria-label={label}>
      {tabs.map(({ title, href, isCurrent }) => (
        <li key={title}>
          <a href={href} aria-current={isCurrent || undefined}>
            {title}
          </a>
        </li>
      ))}
    </ul>
  );
}

/** Names and their values. One with nothing to show is left out. */
export function Facts({
  facts,
  className = 'card facts',
}: {
  facts: Record<string, ReactNode>;
  className?: string;
}) {
  return (
    <dl className={className}>
      {Object.entries(facts).map(
        ([name, value]) =>
          value && (
            <div key={name}>
              <dt>{name}</dt>
              <dd>{value}</dd>
            </div>
          ),
      )}
    </dl>
  );
}

/** The parts of a whole, side by side. It repeats numbers that are written next to it. */
export function Bar({ total, parts }: { total: number; parts: Partial<Record<Tone, number>> }) {
  return (
    <div className="bar" aria-hidden>
      {Object.entries(parts).map(
        ([tone, count]) =>
          count > 0 && <span key={tone} className={tone} style={{ width: `${(100 * count) / total}%` }} />,
      )}
    </div>
  );
}
