import { expect, it } from 'vitest';
import { SERVICE_NAME_LABEL, SliceCache } from '../../../../src/controllers/service/cache/slice-cache.js';

it('looks at each of 10,000 EndpointSlices of one Service only a few times', () => {
  const cache = new SliceCache(() => {});
  const names = Array.from({ length: 10_000 }, (_, index) => `s${10_000 + index}`);
  let looks = 0;
  for (const name of names) {
    const metadata = { name, uid: name, namespace: 'default', labels: { [SERVICE_NAME_LABEL]: 'web' } };
    const slice: any = {
      get metadata() {
        return (looks++, metadata);
      },
    };
    cache.put(`default/${name}`, slice);
    expect(looks).toBeLessThan(10 * names.length);
  }
  expect(cache.of('default/web').map(({ metadata }) => metadata.name)).toEqual(names);
  cache.retainOnly(new Set());
  expect([cache.of('default/web'), looks < 10 * names.length]).toEqual([[], true]);
});
