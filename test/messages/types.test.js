import { fileURLToPath } from 'node:url';
import ts from 'typescript';
import { expect, test } from 'vitest';

test.each([
  ['a wrong provider name, payload or result', 'usage.ts'],
  ['a pool or a root client as the transaction', 'transactions.ts'],
])('%s fails to compile', (_, name) => {
  const file = fileURLToPath(new URL(name, import.meta.url));
  const program = ts.createProgram([file], {
    strict: true,
    module: ts.ModuleKind.NodeNext,
    target: ts.ScriptTarget.ES2023,
    types: ['node'],
  });
  const problems = ts.getPreEmitDiagnostics(program, program.getSourceFile(file));
  expect(ts.formatDiagnostics(problems, ts.createCompilerHost({}))).toBe('');
});
