import { readFileSync } from 'node:fs';
import ts from 'typescript';
import { expect, it } from 'vitest';
import { fromRoot } from '../support/managers.js';

it('has the public declarations of the snapshot', async () => {
  const { exports } = JSON.parse(readFileSync(fromRoot('package.json'), 'utf8'));
  const entries = Object.entries<any>(exports).filter(([, target]) => target.types);
  const program = ts.createProgram(
    entries.map(([, { types }]) => fromRoot(types)),
    { module: ts.ModuleKind.NodeNext },
  );
  const checker = program.getTypeChecker();
  const printer = ts.createPrinter({ removeComments: true });
  const reached = new Set<ts.Node>();

  /** Types that an export mentions are as public as the export. */
  function reach(symbol: ts.Symbol | undefined) {
    const target = symbol && symbol.flags & ts.SymbolFlags.Alias ? checker.getAliasedSymbol(symbol) : symbol;
    for (const declaration of target?.declarations ?? []) {
      const isTopLevel =
        ts.isSourceFile(declaration.parent ?? declaration) || ts.isVariableDeclaration(declaration);
      if (
        !isTopLevel ||
        reached.has(declaration) ||
        !declaration.getSourceFile().fileName.startsWith(fromRoot('dist/'))
      )
        continue;
      reached.add(declaration);
      const visit = (node: ts.Node): void =>
        ts.isIdentifier(node) ? reach(checker.getSymbolAtLocation(node)) : void node.forEachChild(visit);
      visit(declaration);
    }
  }

  const lines = entries.map(([path, { types }]) => {
    const symbols = checker.getExportsOfModule(
      checker.getSymbolAtLocation(program.getSourceFile(fromRoot(types))!)!,
    );
    symbols.forEach(reach);
    return `${path.replace('.', 'kube-ccm')}: ${symbols
      .map(({ name }) => name)
      .sort()
      .join(', ')}`;
  });
  const texts = [...reached].map((node) =>
    printer
      .printNode(ts.EmitHint.Unspecified, node, node.getSourceFile())
      .replace(/^(export )?(declare )?/, '')
      // The order in an inferred union depends on what the compiler met first.
      .replace(/"\w*"( \| "\w*")+/g, (union) => union.split(' | ').sort().join(' | ')),
  );
  await expect(`${[...lines, ...texts.sort()].join('\n\n')}\n`).toMatchFileSnapshot('../api.snapshot.txt');
});
