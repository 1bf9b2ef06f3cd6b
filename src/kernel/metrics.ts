import type * as Prometheus from 'prom-client';
import { Counter, Gauge, Histogram } from '../util/commonjs.cjs';
import { whenAborted } from '../util/clock.js';

/** The part of a prom-client Registry that is used. */
export interface RegistryLike {
  registerMetric(metric: never): void;
  getSingleMetric(name: string): unknown;
}

export const SECONDS_BUCKETS = [0.05, 0.1, 0.25, 0.5, 1, 2.5, 5, 10, 30, 60, 120, 300, 600];

/** One number, or one for each value of the gauge's label. */
type Values = number | Readonly<Record<string, number>>;

/** A gauge that is worked out when it is scraped, so that it costs nothing in between. */
export interface Reading {
  /** Counts `read` in until the signal aborts. */
  from(read: () => Values, until: AbortSignal): void;
}

export interface ReadingOptions {
  readonly label?: string;
  /** These values of the label are shown as 0 while nothing else is known. */
  readonly values?: readonly string[];
  /** Joins the values of several sources. Default: their sum. */
  readonly combine?: (first: number, second: number) => number;
}

/** How often each key occurs. */
export function tally(keys: Iterable<string>): Record<string, number> {
  const counts = new Map<string, number>();
  for (const key of keys) counts.set(key, (counts.get(key) ?? 0) + 1);
  return Object.fromEntries(counts);
}

const byRegistry = new WeakMap<RegistryLike, Metrics>();

/** Managers that share a registry, side by side or one after another, share its metrics. */
export function metricsIn(registry: RegistryLike | undefined): Metrics {
  if (!registry) return new Metrics(undefined);
  const metrics = byRegistry.get(registry) ?? new Metrics(registry);
  byRegistry.set(registry, metrics);
  return metrics;
}

/** Makes each metric once, and gives the same one to whoever asks for that name again. */
export class Metrics {
  private readonly made = new Map<string, unknown>();

  constructor(private readonly registry: RegistryLike | undefined) {}

  counter(name: string, help: string, labelNames: string[] = []): Prometheus.Counter {
    return this.registered(name, () => new Counter({ name, help, labelNames, registers: [] }));
  }

  histogram(name: string, help: string, buckets: number[], labelNames: string[] = []): Prometheus.Histogram {
    return this.registered(name, () => new Histogram({ name, help, buckets, labelNames, registers: [] }));
  }

  gauge(
    name: string,
    help: string,
    labelNames: string[] = [],
    collect?: (this: Prometheus.Gauge) => void,
  ): Prometheus.Gauge {
    return this.registered(name, () => new Gauge({ name, help, labelNames, collect, registers: [] }));
  }

  reading(name: string, help: string, options: ReadingOptions = {}): Reading {
    const { label, values: known = label ? [] : [''], combine = (a, b) => a + b } = options;
    const sources = this.shared(`${name} sources`, () => new Set<() => Values>());
    const declared = this.shared(`${name} labels`, () => new Set<string>());
    for (const value of known) declared.add(value);
    this.gauge(name, help, label ? [label] : [], function collect() {
      const totals = new Map([...declared].map((key) => [key, 0]));
      for (const read of sources) {
        const values = read();
        for (const [key, value] of Object.entries(typeof values === 'number' ? { '': values } : values))
          totals.set(key, combine(totals.get(key) ?? 0, value));
      }
      this.reset();
      for (const [key, total] of totals) this.set(label ? { [label]: key } : {}, total);
    });
    return {
      from(read, until) {
        if (until.aborted) return;
        sources.add(read);
        whenAborted(until, () => sources.delete(read));
      },
    };
  }

  /** State behind a metric, which lasts as long as the registry. */
  shared<Value>(key: string, make: () => Value): Value {
    if (!this.made.has(key)) this.made.set(key, make());
    return this.made.get(key) as Value;
  }

  private registered<Metric>(name: string, make: () => Metric): Metric {
    const metric = this.shared(name, make);
    if (this.registry?.getSingleMetric(name) !== metric) this.registry?.registerMetric(metric as never);
    return metric;
  }
}
