import { SearchIcon } from 'lucide-react';
import { useRef } from 'react';
import { onSubmit } from '../ui/forms';
import { useShortcut } from '../ui/shortcut';
import { links, linkToId, navigate } from './location';

export function Search() {
  const input = useRef<HTMLInputElement>(null);
  useShortcut('/', () => input.current?.focus());
  const find = onSubmit(({ text = '' }, form) => {
    form.reset();
    if (!text) return;
    navigate(linkToId(text) ?? links.address(text));
  });
  return (
    <search className="search">
      <form onSubmit={find}>
        <SearchIcon />
        <input
          ref={input}
          name="text"
          type="search"
          aria-label="Find an id or address"
          aria-keyshortcuts="/"
          placeholder="Id or address"
          autoCapitalize="none"
          autoComplete="off"
          spellCheck={false}
          required
        />
        <kbd>/</kbd>
      </form>
    </search>
  );
}
