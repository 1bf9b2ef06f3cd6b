import { type ControlPlane, startControlPlane } from '../support/control-plane.js';
import { SERVICES } from './objects.js';

/** A real API server, with the few verbs that the comparison, the benchmark and the soak need. */
export class Cluster {
  constructor(readonly plane: ControlPlane) {}

  static async start(): Promise<Cluster> {
    return new Cluster(await startControlPlane());
  }

  create(path: string, body: object): Promise<any> {
    return this.plane.request('POST', path, body);
  }

  patch(path: string, body: object, type = 'merge-patch'): Promise<any> {
    return this.plane.request('PATCH', path, body, `application/${type}+json`);
  }

  /** Undefined if there is no such object. */
  find(path: string): Promise<any> {
    return this.plane.request('GET', path).catch(ignoreAbsence);
  }

  delete(path: string): Promise<any> {
    return this.plane.request('DELETE', path).catch(ignoreAbsence);
  }

  async forceDelete(serviceName: string): Promise<void> {
    await this.delete(`${SERVICES}/${serviceName}`);
    await this.patch(`${SERVICES}/${serviceName}`, { metadata: { finalizers: null } }).catch(ignoreAbsence);
  }

  /** All but the API server's own. */
  async services(): Promise<any[]> {
    return (await this.find(`${SERVICES}?fieldSelector=metadata.name!=kubernetes`)).items;
  }

  async ingress(name: string): Promise<any[] | undefined> {
    return (await this.find(`${SERVICES}/${name}`))?.status.loadBalancer.ingress;
  }

  stop(): Promise<void> {
    return this.plane.stop();
  }
}

function ignoreAbsence(error: Error & { status?: number }): undefined {
  if (error.status !== 404) throw error;
}
