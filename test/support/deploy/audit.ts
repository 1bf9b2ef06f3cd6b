import { readFileSync, writeFileSync } from 'node:fs';
import { join } from 'node:path';
import { afterAll } from 'vitest';
import { temporaryDirectory } from '../processes.js';

/** The API server's own record of what service accounts asked of it. Give the server `apiServerFlags`. */
export function useAudit() {
  const { path, remove } = temporaryDirectory('audit');
  afterAll(remove);
  const [policy, log] = [join(path, 'policy.json'), join(path, 'log')];
  const rules = [{ level: 'Metadata', userGroups: ['system:serviceaccounts'] }];
  const omitStages = ['RequestReceived'];
  writeFileSync(policy, JSON.stringify({ apiVersion: 'audit.k8s.io/v1', kind: 'Policy', omitStages, rules }));

  return {
    apiServerFlags: [`--audit-policy-file=${policy}`, `--audit-log-path=${log}`],
    /** Each kind of request once, as in `patch nodes/status`. */
    requestsOf(account: string): string[] {
      const requests = readFileSync(log, 'utf8')
        .split('\n')
        .slice(0, -1)
        .map((line) => JSON.parse(line))
        .filter(({ user }) => user.username === `system:serviceaccount:kube-system:${account}`)
        .map(({ verb, objectRef, responseStatus }) => {
          const target = [objectRef.resource, objectRef.subresource].filter(Boolean).join('/');
          return `${responseStatus.code === 403 ? 'REFUSED ' : ''}${verb} ${target}`;
        });
      return [...new Set(requests)].sort();
    },
  };
}
