import type { Owner } from './churn.js';

/** A machine that runs and has a route, but no Node. */
export interface Outsider {
  readonly name: string;
  readonly cidr: string;
  readonly address: string;
  /** After this time its route must go. */
  readonly keepsRouteUntil: number;
}

/** Another cluster's machines, those whose Nodes a restore has lost, and those whose Nodes were deleted. */
export class Outsiders {
  /** By the part that each plays. The next to play it ends the last, so that the run does not grow. */
  readonly #byPart = new Map<string, Outsider>();
  #serial = 0;

  get all(): Outsider[] {
    return [...this.#byPart.values()];
  }

  /** Its range is inside the cluster CIDR, and apart from those of the fleet. */
  boot(owner: Owner, part: string): Outsider {
    const serial = this.#serial++;
    const outsider = {
      name: `${owner}-${part}-${serial}`,
      cidr: `100.65.${serial & 255}.0/24`,
      address: `172.16.0.${serial & 255}`,
      keepsRouteUntil: Infinity,
    };
    this.replace(`${owner} ${part}`, outsider);
    return outsider;
  }

  /** Gives the one that has ended. */
  replace(part: string, outsider: Outsider): Outsider | undefined {
    const last = this.#byPart.get(part);
    this.#byPart.set(part, outsider);
    return last;
  }
}
