import type { Logger } from '../../contract/contract.js';
import type {
  ClusterObject,
  ControllerDefinition,
  PreviewRequest,
  ReconcileRequest,
  WatchDefinition,
} from '../../contract/controller.js';
import type { Controller } from '../../kernel/controller.js';
import type { Kernel } from '../../kernel/kernel.js';
import type { LeaderContext } from '../../kernel/leader-context.js';
import { type DryRunSection, type PreviewRow, previewSection } from '../../kernel/preview.js';
import { type QueueMetrics, queueMetrics } from '../../kernel/queue-metrics.js';
import { DONE, type ReconcileQueue, type Result, WAITING } from '../../kernel/reconcile-queue.js';
import { type KubeObject, unlessRefused } from '../../kube/api.js';
import { keyOf, type Watch } from '../../kube/informer.js';
import { describeError } from '../../util/error-text.js';
import type { Turn } from '../../util/work-queue.js';
import { ObjectView, resourceOf, toClusterObject } from './objects.js';
import { objectWrites } from './writes.js';

interface Source {
  readonly name: string;
  readonly definition: WatchDefinition;
  readonly view: ObjectView;
}

const DEFAULT_CONCURRENCY = 4;

/** Runs what an author gave to `defineController`. */
export class CustomController implements Controller {
  readonly watches: readonly Watch[];
  private readonly sources: readonly Source[];
  private readonly metrics: QueueMetrics;
  private readonly log: Logger;
  /** Keys whose turn came while a cache could not be trusted. */
  private readonly postponed = new Set<string>();
  /** Keys of objects whose deletion was watched, until a reconcile has succeeded. */
  private readonly deleted = new Set<string>();
  private queue: ReconcileQueue | undefined;

  constructor(
    readonly name: string,
    private readonly definition: ControllerDefinition,
    kernel: Kernel,
  ) {
    this.log = kernel.log.child({ controller: name });
    this.metrics = queueMetrics(kernel.metrics, name);
    this.sources = Object.entries(definition.watches).map(([name, definition]) => ({
      name,
      definition,
      view: new ObjectView(resourceOf(definition), () => this.resume()),
    }));
    this.watches = this.sources.map(({ definition, view }) =>
      kernel.watch({ resource: resourceOf(definition), namespace: definition.namespace, cache: view }),
    );
  }

  async run(leader: LeaderContext): Promise<void> {
    const { concurrency = DEFAULT_CONCURRENCY, periodMs } = this.definition;
    const queue = (this.queue = leader.reconcileQueue({
      noun: `keys of ${this.name}`,
      concurrency,
      throttle: leader.throttle(this.cloudPart),
      metrics: this.metrics,
      reconcile: (key, turn) => this.reconcile(leader, key, turn),
    }));
    for (const source of this.sources) {
      source.view.follow(({ old, entry, isWatched }) => {
        for (const key of [...this.keysOf(source, old), ...this.keysOf(source, entry)]) {
          if (!entry && isWatched) this.deleted.add(key);
          queue.changed(key);
        }
      });
    }
    const addAll = (): void => this.allKeys().forEach((key) => queue.add(key));
    if (periodMs) leader.every(periodMs, addAll);
    else addAll();
    await leader.drainOnStop();
  }

  async dryRun(leader: LeaderContext): Promise<DryRunSection> {
    const { name, definition, problem } = this;
    if (problem) throw new Error(problem);
    const rows: (PreviewRow & { key: string })[] = [];
    for (const key of this.allKeys().sort()) {
      const verdict = await leader
        .calls(this.cloudPart)
        .read(name, async (signal) => definition.preview?.(this.request(leader, key, signal)));
      const changes =
        verdict.outcome === 'done' ? (verdict.value ?? ['it has no preview']) : [verdict.message];
      const action = verdict.outcome !== 'done' ? 'error' : changes.length > 0 ? 'reconcile' : 'none';
      rows.push({ key, action, reason: changes.join('; ') });
    }
    const summary = (settled: number): string => `${name}: ${settled} of ${rows.length} keys need nothing.`;
    const columns = { KEY: 'key', ACTION: 'action', DETAILS: 'reason' } as const;
    return previewSection({ key: `${name}Controller`, summary, columns }, rows);
  }

  whyNotReady(): string | undefined {
    return this.problem && `the controller ${this.name} waits: ${this.problem}`;
  }

  private get problem(): string | undefined {
    return this.sources.find(({ view }) => view.problem)?.view.problem;
  }

  /** It has a throttle of its own. */
  private get cloudPart(): string {
    return `controllers.${this.name}`;
  }

  private resume(): void {
    for (const key of this.postponed) this.queue?.add(key);
    this.postponed.clear();
  }

  private keysOf({ name, definition }: Source, object: ClusterObject | undefined): readonly string[] {
    if (!object) return [];
    try {
      const keys: unknown = definition.keys?.(object as never) ?? [keyOf(object.metadata)];
      if (Array.isArray(keys) && keys.every((key) => typeof key === 'string')) return keys;
      throw new TypeError('it must give an array of strings');
    } catch (error) {
      // The watch is shared, so nothing may be thrown into it.
      const fields = { object: keyOf(object.metadata), error: describeError(error) };
      this.log.error(fields, `The keys function of the watch ${name} failed`);
      return [];
    }
  }

  /** With those that need no object: the last one may have gone while no manager ran. */
  private allKeys(): string[] {
    const keys = this.sources.flatMap((source) => {
      const needsObject = source.definition.keys?.length !== 0;
      const objects = needsObject ? source.view.all() : [{ metadata: { name: '', uid: '' } }];
      return objects.flatMap((object) => this.keysOf(source, object));
    });
    return this.sources.length > 0 ? [...new Set(keys)] : [this.name];
  }

  private async reconcile(leader: LeaderContext, key: string, { freeSlot }: Turn): Promise<Result> {
    if (this.problem) {
      this.postponed.add(key);
      return WAITING;
    }
    const sawDeletion = this.deleted.delete(key);
    const call = async (signal: AbortSignal): Promise<void> =>
      this.definition.reconcile({
        ...this.request(leader, key, signal),
        sawDeletion,
        write: objectWrites(leader.api),
        events: eventsFor(leader),
      });
    const log = this.log.child({ key });
    const verdict = await leader.calls(this.cloudPart).run(this.name, call, { log, onDeadline: freeSlot });
    if (verdict.outcome === 'done') return DONE;
    if (sawDeletion) this.deleted.add(key);
    if (verdict.outcome !== 'pending' && !leader.isInterrupted)
      log.error({ error: verdict.message, ...verdict.details }, 'Could not reconcile');
    return { kind: 'failed', retryAfterMs: verdict.afterMs };
  }

  private request(leader: LeaderContext, key: string, signal: AbortSignal): PreviewRequest {
    const caches = this.sources.map(({ name, view }) => [
      name,
      { list: () => view.all(), get: (key: string) => view.get(key) },
    ]);
    const read = async (place: WatchDefinition & { name: string }): Promise<ClusterObject | undefined> => {
      const [resource, { namespace, name }] = [resourceOf(place), place];
      // Without a name, the server would answer with a list.
      if (!name) throw new TypeError(`read: give the name of one of the ${resource.plural}`);
      const answer = leader.reads.request({ verb: 'get', resource, namespace, name, signal });
      const stored = await unlessRefused(answer as Promise<KubeObject>, 404);
      return stored && toClusterObject(stored, { resource });
    };
    return {
      ...leader.context(signal, this.log.child({ key })),
      key,
      caches: Object.fromEntries(caches) as PreviewRequest['caches'],
      read: read as PreviewRequest['read'],
    };
  }
}

function eventsFor({ events }: LeaderContext): ReconcileRequest['events'] {
  const recorder =
    (type: 'Normal' | 'Warning') =>
    (object: ClusterObject, reason: string, message: string): void => {
      const { apiVersion = '', kind = '' } = object;
      const { namespace, name, uid } = object.metadata;
      events.record({ apiVersion, kind, namespace, name, uid }, { type, reason, message });
    };
  return { normal: recorder('Normal'), warning: recorder('Warning') };
}
