import type { KubeApi, Resource } from '../../kube/api.js';
import type { Clock } from '../../util/clock.js';
import type { Flags } from '../flags/flags.js';
import { ReviewCache } from './review-cache.js';

export interface User {
  readonly username: string;
  readonly uid?: string;
  readonly groups?: readonly string[];
  readonly extra?: unknown;
}

const TOKEN_REVIEWS: Resource = { group: 'authentication.k8s.io', version: 'v1', plural: 'tokenreviews' };
const ACCESS_REVIEWS: Resource = {
  group: 'authorization.k8s.io',
  version: 'v1',
  plural: 'subjectaccessreviews',
};
const REVIEW_TIMEOUT_MS = 5000;

export const ANONYMOUS: User = { username: 'system:anonymous', groups: ['system:unauthenticated'] };

/** Asks the API server who a caller is and what they may read. Both reject when it gives no answer. */
export class AccessControl {
  private readonly users: ReviewCache<User | undefined>;
  private readonly decisions: ReviewCache<boolean>;

  constructor(
    private readonly apis: { readonly authentication: KubeApi; readonly authorization: KubeApi },
    private readonly flags: Flags,
    clock: Clock,
  ) {
    this.users = new ReviewCache(clock, () => flags['authentication-token-webhook-cache-ttl']);
    this.decisions = new ReviewCache(
      clock,
      (allowed) => flags[`authorization-webhook-cache-${allowed ? 'authorized' : 'unauthorized'}-ttl`],
    );
  }

  isOpen(path: string): boolean {
    return this.flags['authorization-always-allow-paths'].some((typed) => {
      const pattern = typed.startsWith('/') ? typed : `/${typed}`;
      return pattern.endsWith('*') ? path.startsWith(pattern.slice(0, -1)) : path === pattern;
    });
  }

  userOf(token: string): Promise<User | undefined> {
    return this.users.get(token, async () => {
      const status = await review(this.apis.authentication, TOKEN_REVIEWS, 'TokenReview', { token });
      return status.authenticated === true ? status.user : undefined;
    });
  }

  mayGet({ username, uid, groups, extra }: User, path: string): Promise<boolean> {
    const spec = { user: username, uid, groups, extra, nonResourceAttributes: { verb: 'get', path } };
    return this.decisions.get(JSON.stringify(spec), async () => {
      const status = await review(this.apis.authorization, ACCESS_REVIEWS, 'SubjectAccessReview', spec);
      return status.allowed === true;
    });
  }
}

interface ReviewStatus {
  readonly authenticated?: boolean;
  readonly user?: User;
  readonly allowed?: boolean;
}

async function review(api: KubeApi, resource: Resource, kind: string, spec: object): Promise<ReviewStatus> {
  const answer = await api.request({
    verb: 'create',
    resource,
    body: { apiVersion: `${resource.group}/${resource.version}`, kind, spec },
    timeoutMs: REVIEW_TIMEOUT_MS,
  });
  return (answer as { status?: ReviewStatus }).status ?? {};
}
