import type { KubeConfig } from '@kubernetes/client-node';
import type { Registry } from 'prom-client';
import type { Cloud } from '../contract/cloud.js';
import type { CloudProvider, Logger } from '../contract/contract.js';
import type { NodePredicate } from '../controllers/service/nodes/node-predicates.js';

interface ValueByType {
  string: string;
  boolean: boolean;
  integer: number;
  /** Milliseconds. */
  duration: number;
  list: readonly string[];
}

/** A flag of the author's own. A duration is typed like 1m30s; its value and default are milliseconds. */
export type FlagDefinition = {
  [Type in keyof ValueByType]: {
    readonly type: Type;
    readonly description: string;
    readonly default?: ValueByType[Type];
  };
}[keyof ValueByType];

export type FlagDefinitions = Readonly<Record<string, FlagDefinition>>;

type FlagValues<Definitions extends FlagDefinitions> = {
  readonly [Name in keyof Definitions]:
    | ValueByType[Definitions[Name]['type']]
    | (Definitions[Name] extends { default: unknown } ? never : undefined);
};

/** What the manager shares with an author's code. */
export interface ManagerContext<Definitions extends FlagDefinitions = FlagDefinitions> {
  /** The text of the --cloud-config file. */
  readonly cloudConfig: string | undefined;
  /** The manager's own. Reading it loads client-node, which takes about a second. */
  readonly kubeConfig: KubeConfig;
  readonly log: Logger;
  /** What is registered here is served on /metrics. */
  readonly registry: Registry;
  /** The values of the author's own flags. */
  readonly flags: FlagValues<Definitions>;
}

/** What `createProvider` and `createCloud` are given. */
export interface CloudContext<
  Definitions extends FlagDefinitions = FlagDefinitions,
> extends ManagerContext<Definitions> {
  readonly clusterName: string;
  /** With --dry-run. Nothing may be changed or started then. */
  readonly dryRun: boolean;
}

export interface ControllerContext<
  Definitions extends FlagDefinitions = FlagDefinitions,
> extends ManagerContext<Definitions> {
  readonly clusterName: string;
  /** Aborts when the manager stops or loses its Lease. */
  readonly signal: AbortSignal;
  /** Ask before each write: unlike the signal, it is right at once when a paused process resumes. */
  readonly isLeader: () => boolean;
}

export interface ManagerOptions<Definitions extends FlagDefinitions = FlagDefinitions> {
  /** The binary's name, for --help and messages. */
  readonly name: string;
  /** For --version. Default: the version of kube-ccm. */
  readonly version?: string;
  /** Flags of your own, by name without the dashes. */
  readonly flags?: Definitions;
  /** A node must pass all of these to be in a load balancer. A change in their answer starts a sync. */
  readonly nodePredicates?: readonly NodePredicate[];
  /**
   * Runs on standbys and in dry runs too. Check the credentials here with a call that only reads, and leave
   * changes to the provider's `initialize`.
   */
  readonly createProvider: (context: CloudContext<Definitions>) => CloudProvider | Promise<CloudProvider>;
  /**
   * Further controllers, by the name that --controllers and a migration file use. Each runs on the leader
   * only, and must return once its signal has aborted. If one rejects, the manager stops and exits with 1.
   */
  readonly controllers?: Readonly<Record<string, (context: ControllerContext<Definitions>) => Promise<void>>>;
}

/** For a whole manager. Only this brings the node and route controllers, and their flags. */
export interface CloudManagerOptions<Definitions extends FlagDefinitions = FlagDefinitions> extends Omit<
  ManagerOptions<Definitions>,
  'createProvider'
> {
  /** Runs on standbys and in dry runs too. Check the credentials here with a call that only reads. */
  readonly createCloud: (context: CloudContext<Definitions>) => Cloud | Promise<Cloud>;
  readonly createProvider?: never;
}

/** A binary, as the command line sees it. */
export interface Program extends Omit<ManagerOptions, 'createProvider'> {
  /** Gets the value of --cloud-provider. */
  readonly chooseCloud: (providerName: string) => CloudManagerOptions['createCloud'];
  /** Its cloud has only load balancers, so the flags of the other controllers have no effect. */
  readonly servicesOnly?: boolean;
  /** Listed by --help. */
  readonly providerNames?: readonly string[];
  /** A second line of usage for --help. */
  readonly otherUsage?: string;
}
