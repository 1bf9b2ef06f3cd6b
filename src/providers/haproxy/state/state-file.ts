import { copyFile } from 'node:fs/promises';
import { join } from 'node:path';
import type { Logger } from '../../../index.js';
import type { Balancer, Balancers } from '../config/balancer.js';
import { parseState, STATE_FORMAT } from '../formats.js';
import { exists, FILES, readIfPresent, writeIfChanged } from './files.js';

/** The balancers that HAProxy should run, kept so that it can be started before any Service is synced. */
export class StateFile {
  private readonly path: string;
  private damaged = false;

  constructor(
    directory: string,
    private readonly clusterName: string,
  ) {
    this.path = join(directory, FILES.state);
  }

  exists(): Promise<boolean> {
    return exists(this.path);
  }

  /** A lost or damaged file reads as empty. One that is sound but not ours to use is an error. */
  async read(log: Logger): Promise<Balancers> {
    const text = await readIfPresent(this.path);
    if (text === undefined) return new Map();
    const state = parseState(this.path, text);
    if (state === undefined) {
      this.damaged = true;
      log.warn(
        { path: this.path },
        "the state file is damaged; addresses are taken from the Services' status",
      );
      return new Map();
    }
    if (state.clusterName !== this.clusterName && state.balancers.length > 0) {
      throw new Error(
        `${this.path} belongs to cluster "${state.clusterName}", not "${this.clusterName}"; ` +
          'give each cluster its own stateDirectory, or delete the file if the cluster was renamed',
      );
    }
    return new Map(state.balancers.map((balancer) => [balancer.uid, balancer]));
  }

  async write(balancers: Iterable<Balancer>): Promise<void> {
    const text = `${JSON.stringify({ version: STATE_FORMAT, clusterName: this.clusterName, balancers: [...balancers] })}\n`;
    // The copy is a courtesy, and must not stand in the way of a sound file.
    if (this.damaged) await copyFile(this.path, `${this.path}.damaged`).catch(() => undefined);
    await writeIfChanged(this.path, text);
    this.damaged = false;
  }
}
