import { readdirSync, readFileSync, statSync } from 'node:fs';
import { join } from 'node:path';
import { afterAll, beforeAll, onTestFinished } from 'vitest';
import { buildahIn } from '../support/deploy/buildah.js';
import type { prepareContainer } from '../support/deploy/helm.js';
import { startProcess, temporaryDirectory } from '../support/processes.js';

export function useBuildah() {
  const { path, remove } = temporaryDirectory('images');
  const { store, buildah, makeBaseImage, buildAws, buildRestCloud } = buildahIn(path);
  beforeAll(makeBaseImage);
  afterAll(remove);

  return {
    buildAws,
    buildRestCloud,

    /** Runs the image's entry point as the image's user, on this machine's network. */
    async start(name: string, { args, env, root, mounts }: Awaited<ReturnType<typeof prepareContainer>>) {
      const { Entrypoint } = JSON.parse(await buildah('inspect', '--type=image', name)).OCIv1.config;
      const container = await buildah('from', '--pull-never', name);
      const running = startProcess('buildah', [
        ...store,
        'run',
        '--isolation=chroot',
        '--cap-drop=all',
        ...Object.entries(env).map(([key, value]) => `--env=${key}=${value}`),
        ...mounts.map((mount) => `--volume=${join(root, mount)}:${mount}:ro`),
        container,
        '--',
        ...Entrypoint,
        ...args,
      ]);
      onTestFinished(async ({ task }) => {
        if (task.result?.state === 'fail') console.error(running.output().slice(-4000));
        await running.stop('SIGKILL');
      });
      return running;
    },
  };
}

/** The process that buildah runs for the container, which is its last descendant. */
export function entryProcess(pid: number): { pid: number; uid: number } {
  const children = readdirSync(`/proc/${pid}/task`).flatMap(
    (task) => readFileSync(`/proc/${pid}/task/${task}/children`, 'utf8').match(/\d+/g) ?? [],
  );
  return children[0] ? entryProcess(Number(children[0])) : { pid, uid: statSync(`/proc/${pid}`).uid };
}
