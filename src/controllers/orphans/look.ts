import { hasCleanupFinalizer } from '../service/cache/ownership.js';
import type { StoredService } from '../service/cache/stored.js';
import { identityOf, type Listed, type Look, type Unowned } from './plan.js';

export interface Sources {
  listInventory(): Promise<readonly Listed[]>;
  /** Every Service of every type, class and namespace, read afresh. Throws unless the list is whole. */
  eachService(visit: (key: string, service: StoredService) => void): Promise<void>;
  /** From the cache, which may lag. It can only spare a load balancer. */
  ownerUids(): readonly string[];
  lockKeysOf(service: StoredService): readonly string[];
}

// Clouds change the case of tags, and names drop hyphens and get cut.
const normalized = (uid: string): string => uid.toLowerCase().replace(/[\s-]/g, '');

/** Gives a function that finds the ways in which this list may spell a UID. */
function spellingsIn(listed: readonly Listed[]): (uid: string) => string[] {
  const lengths = [...new Set(listed.map(({ serviceUID }) => normalized(serviceUID).length))];
  return (uid) =>
    lengths.flatMap((length) => ['', 'a'].map((prefix) => (prefix + normalized(uid)).slice(0, length)));
}

/** A shared load balancer is listed once for each Service, and one owner is enough to keep it. */
function withoutOwner(listed: readonly Listed[], uids: readonly string[]): Listed[] {
  // An empty UID proves nothing, so it counts as owned.
  const owners = new Set(['', ...uids.flatMap(spellingsIn(listed))]);
  const owned = new Set(
    listed.filter(({ serviceUID }) => owners.has(normalized(serviceUID))).map(({ id }) => id),
  );
  return listed.filter(({ id }) => !owned.has(id));
}

function wordsOn({ metadata, spec, status }: StoredService): string[] {
  const addresses = (status?.loadBalancer?.ingress ?? []).flatMap(({ ip, hostname }) => ip ?? hostname ?? []);
  const values = [...Object.values(metadata.annotations ?? {}), spec.loadBalancerIP ?? '', ...addresses];
  return values.flatMap((value) => [value.trim(), ...value.split(/[\s,]+/)]);
}

const countIds = (listed: readonly Listed[]): number => new Set(listed.map(({ id }) => id)).size;

/**
 * Lists the cloud first and the Services second, so that a new Service cannot be missed.
 * Then it lists the cloud again, because an ordinary deletion may have ended in between.
 */
export async function look(sources: Sources): Promise<Look> {
  const first = await sources.listInventory();
  const identified = countIds(first.filter(({ serviceUID }) => normalized(serviceUID) !== ''));
  const suspects = withoutOwner(first, sources.ownerUids());
  if (suspects.length === 0) return { unowned: [], owned: identified };

  const suspectIds = new Set(suspects.map(({ id }) => id));
  const spell = spellingsIn(suspects);
  const owners: string[] = [];
  const services = new Map<string, Unowned['service']>();
  const adopters = new Map<string, string>();
  await sources.eachService((key, service) => {
    const { metadata, spec } = service;
    if (hasCleanupFinalizer(service)) owners.push(metadata.uid);
    else for (const uid of spell(metadata.uid)) services.set(uid, { key, type: spec.type });
    if (spec.type !== 'LoadBalancer') return;
    // A Service from a backup has a new UID, but it may still hold the ID that its provider stored.
    for (const word of [...wordsOn(service), ...sources.lockKeysOf(service)])
      if (suspectIds.has(word)) adopters.set(word, key);
  });
  const left = withoutOwner(suspects, owners);
  const owned = identified - countIds(left);
  if (left.length === 0) return { unowned: [], owned };

  const known = new Set(left.map(identityOf));
  const second = await sources.listInventory();
  const changedHands = new Set(second.filter((entry) => !known.has(identityOf(entry))).map(({ id }) => id));
  const unowned = new Map<string, Unowned>();
  for (const { id, serviceUID } of withoutOwner(second, sources.ownerUids())) {
    if (changedHands.has(id) || unowned.get(id)?.service) continue;
    unowned.set(id, {
      id,
      serviceUID,
      service: services.get(normalized(serviceUID)),
      adopter: adopters.get(id),
    });
  }
  return { unowned: [...unowned.values()], owned };
}
