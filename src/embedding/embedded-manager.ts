import { assembleManager } from '../controllers/assemble.js';
import type { CloudSettings } from '../controllers/cloud-settings.js';
import { parseSettings } from '../controllers/service/settings.js';
import { HttpApi } from '../kube/client/http-api.js';
import { type LeaseSettings, leaseSettingsSchema } from '../kube/lease/settings.js';
import type { Manager } from '../kernel/manager.js';
import type { Cloud } from '../contract/cloud.js';
import { describeIssues } from '../util/validation.js';
import { defaultLog } from './default-log.js';
import type { SharedOptions } from './options.js';

function parseElection(given: SharedOptions['leaderElection']): LeaseSettings | undefined {
  if (given === undefined || given === false) return undefined;
  const result = leaseSettingsSchema.safeParse(given === true ? {} : given);
  if (!result.success)
    throw new TypeError(`bad controller option: leaderElection: ${describeIssues(result.error)}`);
  return result.data;
}

/** What the two public classes have in common. */
export class EmbeddedManager {
  private readonly api: HttpApi;
  private readonly manager: Manager;
  private readonly logLoaded: Promise<unknown> | undefined;
  private hasRun = false;

  constructor(
    private readonly className: string,
    options: SharedOptions,
    cloud: Cloud,
    cloudSettings?: CloudSettings,
  ) {
    const { kubeConfig, registry, leaderElection, log: givenLog, ...tuning } = options;
    const settings = parseSettings(tuning);
    const lease = parseElection(leaderElection);
    if (typeof kubeConfig?.applyToHTTPSOptions !== 'function') {
      throw new TypeError(
        'bad controller option: kubeConfig: expected a KubeConfig, as from await loadKubeConfig()',
      );
    }
    const { log, loaded } = givenLog ? { log: givenLog, loaded: undefined } : defaultLog();
    this.logLoaded = loaded;
    this.api = new HttpApi({ kubeConfig });
    this.manager = assembleManager({ api: this.api, cloud, settings, cloudSettings, lease, log, registry });
  }

  async run(signal: AbortSignal = new AbortController().signal): Promise<void> {
    if (this.hasRun) throw new Error(`this ${this.className} has already been run; make a new one`);
    this.hasRun = true;
    try {
      await this.logLoaded;
      await this.manager.run({ signal });
    } finally {
      this.api.close();
    }
  }
}
