import { describe, expect, it } from 'vitest';
import { type Route, RetryAfterError } from '../../../src/index.js';
import { FakeCloud, routesConformanceCases } from '../../../src/testing/index.js';

const ipv6Cidr = 'fd00:10:0:c9::/64';

describe('FakeCloud', () => {
  const cloud = new FakeCloud();
  for (const { name, run } of routesConformanceCases({ createRoutes: () => cloud.routes, ipv6Cidr }))
    it(name, run);
});

/** Each flaw breaks the case that it is listed with. */
const FLAWS = {
  'list shows the route that ensure made, with its target': 'bare instance IDs',
  'ensure twice gives one route': 'a conflict is an error',
  'ensure keeps an existing route that is right': 'deletes existing last',
  'ensure points an existing route at another Node': 'ignores existing',
  'ensure moves a route that it was not told of, or throws': 'a conflict is success',
  'ensureDeleted removes the route, and works twice': 'not found is an error',
  'two routes to one Node stay apart': 'named after the Node',
  'concurrent calls each make their route': 'rewrites the whole table',
  'a new process lists and deletes the routes of the last': 'lists from memory',
  'a dual-stack Node gets a route in each family': 'lists only IPv4',
};

function casesFor(flaw?: string, { table = [] as Route[], concurrency = 2 } = {}) {
  let calls = 0;
  const createRoutes = () => {
    const known = new Set<string>();
    return {
      concurrency,
      list: async () =>
        table
          .filter(({ cidr }) => flaw !== 'lists from memory' || known.has(cidr))
          .filter(({ cidr }) => flaw !== 'lists only IPv4' || !cidr.includes(':')),
      async ensure({ cidr, node, existing }: any) {
        if (flaw === 'not ready at first' && calls++ === 0) throw new RetryAfterError('soon', { afterMs: 1 });
        const providerID = flaw === 'bare instance IDs' ? `i-${node.name}` : node.providerID;
        const old = table.find((route) => route.cidr === cidr);
        if (old && !existing && flaw === 'a conflict is an error') throw new Error('it exists');
        if (old && flaw === (existing ? 'ignores existing' : 'a conflict is success')) return;
        const read = [...table];
        await Promise.resolve();
        const others = (flaw === 'rewrites the whole table' ? read : table)
          .filter((route) => route.cidr !== cidr)
          .filter((route) => flaw !== 'named after the Node' || route.providerID !== providerID);
        const isLost = flaw === 'deletes existing last' && existing?.providerID === providerID;
        table.splice(0, Infinity, ...others, ...(isLost ? [] : [{ cidr, providerID }]));
        known.add(cidr);
      },
      async ensureDeleted({ route }: any) {
        const index = table.findIndex(({ cidr }) => cidr === route.cidr);
        if (index >= 0) table.splice(index, 1);
        else if (flaw === 'not found is an error') throw new Error('no such route');
      },
    };
  };
  return routesConformanceCases({
    createRoutes,
    ipv6Cidr,
    timeoutMs: flaw === 'not ready at first' ? 5000 : 10,
  });
}

it('has a flaw for each case', () => {
  expect(casesFor().map(({ name }) => name)).toEqual(Object.keys(FLAWS));
});

it.for(Object.entries(FLAWS))('%s: fails a cloud with the flaw "%s"', async ([name, flaw]) => {
  const { run } = casesFor(flaw).find((entry) => entry.name === name)!;
  await expect(run()).rejects.toThrow(new RegExp(`^${name}: .*\nThe rule: `));
});

it.for([
  [undefined, 2],
  ['not ready at first', 2],
  ['rewrites the whole table', 1],
] as const)(
  'passes a cloud that is %s at a concurrency of %i, and leaves its table as it was',
  async ([quirk, concurrency]) => {
    const table = [{ cidr: '10.244.1.0/24', nodeName: 'in-use' }];
    for (const { run } of casesFor(quirk, { table, concurrency })) await run();
    expect(table).toEqual([{ cidr: '10.244.1.0/24', nodeName: 'in-use' }]);
  },
);

it('passes no case for a cloud that does nothing', async () => {
  const idle = { list: async () => [], ensure: async () => undefined, ensureDeleted: async () => undefined };
  for (const { name, run } of routesConformanceCases({ createRoutes: () => idle, ipv6Cidr, timeoutMs: 10 }))
    await expect(run(), name).rejects.toThrow('list gives none');
});

it('refuses to run on a range that is in use', async () => {
  const table = [{ cidr: '10.244.202.0/24', nodeName: 'in-use' }];
  await expect(casesFor(undefined, { table })[0]!.run()).rejects.toThrow(
    '10.244.202.0/24 already has a route',
  );
  expect(table).toHaveLength(1);
});
