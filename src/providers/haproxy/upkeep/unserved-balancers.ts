import { RetryAfterError, type Logger, type ProviderContext, type Service } from '../../../index.js';
import type { AddressBook } from '../addresses/address-book.js';
import { publishedAddresses } from '../addresses/address-requests.js';
import type { Balancer } from '../config/balancer.js';
import type { LoadScheduler } from '../loading/load-scheduler.js';

/** `service` is what a fresh read of the balancer's name gave. */
export function isStillNeeded({ uid, addresses }: Balancer, service: Service | undefined): boolean {
  return (
    service?.metadata.uid === uid &&
    !service.metadata.deletionTimestamp &&
    service.spec.type === 'LoadBalancer' &&
    publishedAddresses(service).some((address) => addresses.includes(address))
  );
}

/**
 * The balancers whose Service the controller does not serve. The Service may be gone, or the manager may have
 * been started with other class flags, so only a fresh read decides.
 */
export class UnservedBalancers {
  private readonly reported = new Set<string>();

  constructor(
    private readonly context: ProviderContext,
    private readonly scheduler: LoadScheduler,
    private readonly book: AddressBook,
    private readonly log: Logger,
  ) {}

  async removeUnneeded(signal: AbortSignal): Promise<void> {
    const { context, scheduler, log } = this;
    const served = new Set(context.services().map(({ metadata }) => metadata.uid));
    const removals: Promise<void>[] = [];
    for (const balancer of [...scheduler.balancers.values()].filter(({ uid }) => !served.has(uid))) {
      if (signal.aborted || !(await this.isUnneeded(balancer))) continue;
      // The controller may have turned to the Service during the read.
      if (scheduler.balancers.get(balancer.uid) !== balancer || scheduler.isChanging(balancer.uid)) continue;
      log.warn({ service: balancer.name }, 'removing the load balancer of a Service that no longer needs it');
      removals.push(
        this.remove(balancer.uid, signal).catch((error: unknown) =>
          log.error({ service: balancer.name, err: error }, 'cannot remove a load balancer'),
        ),
      );
    }
    await Promise.all(removals);
  }

  private async isUnneeded(balancer: Balancer): Promise<boolean> {
    const [namespace = '', name = ''] = balancer.name.split('/');
    const fields = { service: balancer.name };
    try {
      if (!isStillNeeded(balancer, await this.context.lookUp({ namespace, name }))) return true;
    } catch (error) {
      this.log.warn({ ...fields, err: error }, 'keeping the load balancer of a Service that cannot be read');
      return false;
    }
    if (!this.reported.has(balancer.uid)) {
      this.log.warn(
        fields,
        'keeping the load balancer of a Service that this manager does not serve; its nodes are not updated',
      );
    }
    this.reported.add(balancer.uid);
    return false;
  }

  private async remove(uid: string, signal: AbortSignal): Promise<void> {
    await this.scheduler.set(uid, undefined, signal).catch(async (error: unknown) => {
      if (!(error instanceof RetryAfterError)) throw error;
      await this.scheduler.load();
    });
    if (!this.scheduler.balancers.has(uid) && !this.scheduler.isChanging(uid)) this.book.keepOnly(uid, []);
  }
}
