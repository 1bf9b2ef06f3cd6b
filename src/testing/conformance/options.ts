import type { V1Node } from '@kubernetes/client-node';
import type { Inventory } from '../../contract/cloud.js';
import type { CloudProvider, Service } from '../../contract/contract.js';

/**
 * A load balancer as the cloud has it. Order and repeats do not matter. An optional field is needed once the
 * provider declares the feature that it shows.
 */
export interface Inspection {
  /** The ports that it listens on. */
  readonly ports: readonly number[];
  /** The ports at which its traffic reaches the backends. */
  readonly targetPorts: readonly number[];
  /** The names or addresses of the nodes behind it. A case's pods have the addresses of their nodes. */
  readonly nodes: readonly string[];
  /** The client ranges that it admits. An empty list, or 0.0.0.0/0, means all. */
  readonly sourceRanges?: readonly string[];
  /** Of its ports, such as TCP and UDP. */
  readonly protocols?: readonly string[];
  /** The port that it probes on the nodes. */
  readonly healthCheckPort?: number;
  /** Whether it keeps each client on one node. */
  readonly clientIPAffinity?: boolean;
  /** `IPv4`, `IPv6` or both. Needed only if the status has a hostname and no IP. */
  readonly ipFamilies?: readonly string[];
}

export interface ConformanceOptions {
  /** Called for each case, and again for a restart. Each call must reach the same cloud. */
  createProvider(): CloudProvider | Promise<CloudProvider>;
  /** Whether anything that was made for this Service is in the cloud. Ask the cloud, not the provider's memory. */
  exists(service: Service): boolean | Promise<boolean>;
  /** Ask the cloud, and give undefined if it has no such load balancer. */
  inspect(service: Service): Inspection | undefined | Promise<Inspection | undefined>;
  /** Adds the cases for the inventory. Called for each of them, after the provider has been initialized. */
  createInventory?(): Inventory | Promise<Inventory>;
  /** The inventory can never see another cluster's load balancers, so it may ignore `clusterName`. */
  readonly singleCluster?: boolean;
  /** At least two, for a provider that needs nodes that its cloud knows. */
  readonly nodes?: readonly V1Node[];
  /** Put on every Service. */
  readonly annotations?: Readonly<Record<string, string>>;
  /** A free address that the cloud can give, for a provider that declares `loadBalancerIP`. Default 192.0.2.213. */
  readonly loadBalancerIP?: string;
  /** For one operation, with its retry-afters. Default 1 minute. */
  readonly timeoutMs?: number;
}
