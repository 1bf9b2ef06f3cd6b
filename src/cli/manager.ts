import type * as Prometheus from 'prom-client';
import { assembleManager, candidatesFor } from '../controllers/assemble.js';
import { checkCloud } from '../controllers/check-cloud.js';
import { CLOUD_PARTS, ROUTE_CONTROLLER } from '../controllers/names.js';
import { parseSettings } from '../controllers/settings.js';
import type { Cloud } from '../contract/cloud.js';
import type { Logger } from '../contract/contract.js';
import { Registry } from '../util/commonjs.cjs';
import { describeError } from '../util/error-text.js';
import { authorController } from './author-controller.js';
import type { CommandLine } from './flags/command-line.js';
import { connect } from './connections.js';
import { DEFAULT_MIGRATION, type MigrationConfig, parseMigrationConfig } from './migration-config.js';
import type { CloudManagerOptions, ManagerContext, Program } from './options.js';
import { isSelected, placeControllers } from './placement.js';
import { startServing } from './serving/server.js';
import { flushed } from './process.js';
import { readFlagFile, UsageError } from './usage-error.js';

export interface ManagerSetup extends CommandLine {
  readonly program: Program;
  readonly createCloud: CloudManagerOptions['createCloud'];
  readonly log: Logger;
}

async function migrationConfig({ flags, lease }: CommandLine): Promise<MigrationConfig | undefined> {
  const path = flags['leader-migration-config'];
  if (!flags['enable-leader-migration']) {
    if (path) throw new UsageError('--leader-migration-config needs --enable-leader-migration');
    return undefined;
  }
  if (!lease) throw new UsageError('--enable-leader-migration needs --leader-elect=true');
  const config = path
    ? await readFlagFile('leader-migration-config', path, parseMigrationConfig)
    : DEFAULT_MIGRATION;
  if (config.leaderName === lease.name) {
    throw new UsageError(
      `the migration Lease and --leader-elect-resource-name must differ; both are ${config.leaderName}`,
    );
  }
  return config;
}

function skippedControllers(cloud: Cloud, selection: readonly string[]): string[] {
  return Object.entries(CLOUD_PARTS)
    .filter(([name, parts]) => isSelected({ name }, selection) && !parts.some((part) => cloud[part]))
    .map(([name, parts]) => `${name} does not run: the cloud has no ${parts[0]}`);
}

function strayMetrics(registry: Prometheus.Registry): string[] {
  const names = Registry.globalRegistry
    .getMetricsAsArray()
    .map(({ name }) => name)
    .filter((name) => !registry.getSingleMetric(name));
  if (names.length === 0) return [];
  return [
    `/metrics will miss these metrics, because they are on prom-client's default registry: ${names.slice(0, 10).join(', ')}. ` +
      'Give them `registers: [registry]`, with the registry from the context',
  ];
}

/** Checks all flags and files, and makes the cloud. Nothing is sent to the API server before the result is called. */
export async function prepareManager(setup: ManagerSetup): Promise<(stop: AbortController) => Promise<void>> {
  const { flags, lease, program, log } = setup;
  const { controllers = {}, nodePredicates = [] } = program;
  const settings = parseSettings({
    ...setup.settings,
    nodePredicates: setup.settings.nodePredicates.concat(nodePredicates),
  });
  const migration = await migrationConfig(setup);
  const cloudConfig = flags['cloud-config']
    ? await readFlagFile('cloud-config', flags['cloud-config'], String)
    : undefined;
  const { kubeConfig, api, apiAs, ...apis } = await connect(flags);
  const registry = new Registry();
  // A getter, so that a binary that never reads it does not pay for loading client-node.
  const contextWith = <More extends object>(more: More): ManagerContext & More => ({
    ...{ cloudConfig, log, registry, flags: setup.authorFlags, ...more },
    get kubeConfig() {
      return kubeConfig();
    },
  });
  const cloud = checkCloud(
    await setup.createCloud(contextWith({ clusterName: settings.clusterName, dryRun: flags['dry-run'] })),
  );
  const candidates = [
    ...candidatesFor(cloud, settings),
    ...Object.keys(controllers).map((name) => ({ name })),
  ];
  const { running, warnings } = placeControllers(candidates, flags.controllers, migration);
  if (running.has(ROUTE_CONTROLLER) && settings.clusterCIDRs.length === 0) {
    throw new UsageError(
      'the route controller needs --cluster-cidr, such as 10.244.0.0/16; to run without it, give --configure-cloud-routes=false',
    );
  }
  const skipped = program.servicesOnly ? [] : skippedControllers(cloud, flags.controllers);
  for (const warning of [...skipped, ...warnings, ...strayMetrics(registry)]) log.warn(warning);

  const parts = { api, apiAs, settings, lease, migrationLease: migration?.leaderName, log, registry };
  const manager = assembleManager({ ...parts, cloud, roles: running });
  for (const [name, start] of Object.entries(controllers)) {
    const own = { clusterName: settings.clusterName, log: log.child({ controller: name }) };
    const controller = authorController(name, own.log, (lead) => start(contextWith({ ...own, ...lead })));
    if (running.has(name)) manager.add(controller, running.get(name));
  }

  async function printDryRun({ signal }: AbortController): Promise<void> {
    const sections = await manager.dryRun(signal).catch((error: unknown) => {
      throw new UsageError(`--dry-run: ${describeError(error)}`);
    });
    if (sections.length === 0)
      throw new UsageError('--dry-run: with these flags, no controller that has a preview runs here');
    const data = Object.fromEntries(sections.flatMap((section) => Object.entries(section.data)));
    process.stdout.write(
      flags.output === 'json'
        ? `${JSON.stringify(data, null, 2)}\n`
        : sections.map(({ text }) => text).join('\n'),
    );
    if (sections.some(({ isIncomplete }) => isIncomplete)) {
      await flushed(process.stdout);
      throw new UsageError('--dry-run: the report is incomplete, because a call failed');
    }
  }

  async function run(stop: AbortController): Promise<void> {
    const stopServing =
      flags['secure-port'] === 0
        ? undefined
        : await startServing({ flags, apis, health: manager, registry, log });
    try {
      await manager.run({ signal: stop.signal, onFailure: () => stop.abort() });
    } finally {
      stopServing?.();
    }
  }

  return flags['dry-run'] ? printDryRun : run;
}
