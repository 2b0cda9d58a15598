// Imports point down only, those of types too. Folders that share a line may import each other, so long as no files
// form a circle.
const LAYERS = [
  ['cli', 'demo'],
  ['server', 'aws', 'config-file', 'importing', 'testing'],
  ['engine'],
  ['holds', 'retention', 'addresses', 'erasure', 'encryption'],
  ['schedules'],
  ['workflows'],
  ['queues', 'endpoints'],
  ['topics', 'keys', 'limits'],
  ['messages', 'suppressions', 'sessions'],
  ['status'],
  ['worker'],
  ['runtime'],
  ['core'],
  ['adapters', 'store'],
  ['rules', 'filters'],
  ['basics'],
];

const ENTRY_POINTS = '^src/[^/]+$';

const inFolders = (folders) => `^src/(${folders.join('|')})/`;

const pointDown = LAYERS.slice(1).map((layer, index) => ({
  name: 'imports-point-down',
  from: { path: inFolders(layer) },
  to: { path: inFolders(LAYERS.slice(0, index + 1).flat()) },
}));

module.exports = {
  forbidden: [
    ...pointDown,
    {
      name: 'the-core-is-private',
      from: { pathNot: '^src/core/' },
      to: { path: '^src/core/', pathNot: '^src/core/index\\.ts$' },
    },
    {
      name: 'entry-points-are-on-top',
      from: { path: inFolders(LAYERS.slice(2).flat()) },
      to: { path: ENTRY_POINTS },
    },
    {
      name: 'every-folder-has-a-layer',
      from: { pathNot: [inFolders(LAYERS.flat()), ENTRY_POINTS] },
      to: {},
    },
    { name: 'no-circles', from: {}, to: { circular: true } },
  ].map((rule) => ({ severity: 'error', ...rule })),
  options: { includeOnly: '^src/', tsPreCompilationDeps: true },
};
