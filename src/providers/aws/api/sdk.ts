import type * as Ec2 from '@aws-sdk/client-ec2';
import type * as Classic from '@aws-sdk/client-elastic-load-balancing';
import type * as Elb from '@aws-sdk/client-elastic-load-balancing-v2';
import type * as CredentialProviders from '@aws-sdk/credential-providers';
import { createRequire } from 'node:module';
import type { Config } from '../config/config.js';
import { overrideFor } from '../config/overrides.js';

export interface Clients {
  readonly elb: Elb.ElasticLoadBalancingV2;
  readonly classic: Classic.ElasticLoadBalancing;
  readonly ec2: Ec2.EC2;
}

const INSTALL =
  'npm install @aws-sdk/client-ec2 @aws-sdk/client-elastic-load-balancing-v2 @aws-sdk/client-elastic-load-balancing @aws-sdk/credential-providers';

/** The clients, and the package that they all share. */
const PACKAGES = [
  '@aws-sdk/client-ec2',
  '@aws-sdk/client-elastic-load-balancing-v2',
  '@aws-sdk/client-elastic-load-balancing',
  '@aws-sdk/credential-providers',
  '@aws-sdk/core',
];

interface Manifest {
  readonly version?: string;
  readonly engines?: { readonly node?: string };
}

function installed(name: string): Manifest {
  try {
    return createRequire(import.meta.url)(`${name}/package.json`) as Manifest;
  } catch {
    // The import says what is missing.
    return {};
  }
}

/** npm only warns of a package that is too new for this Node.js, which may then fail at any later call. */
export function checkNodeVersion(manifestOf = installed, running = process.versions.node): void {
  for (const name of PACKAGES) {
    const { version, engines } = manifestOf(name);
    const needed = Number(/^>=\s*(\d+)/.exec(engines?.node ?? '')?.[1]);
    if (parseInt(running) < needed)
      throw new Error(
        `${name} ${version} needs Node.js ${needed}, and this is ${running}; use Node.js ${needed}, or install the AWS SDK afresh with: ${INSTALL} --before=2027-01-01`,
      );
  }
}

async function importSdk(
  needsRole: boolean,
): Promise<[typeof Elb, typeof Classic, typeof Ec2, typeof CredentialProviders | undefined]> {
  try {
    return await Promise.all([
      import('@aws-sdk/client-elastic-load-balancing-v2'),
      import('@aws-sdk/client-elastic-load-balancing'),
      import('@aws-sdk/client-ec2'),
      needsRole ? import('@aws-sdk/credential-providers') : undefined,
    ]);
  } catch (cause) {
    if ((cause as NodeJS.ErrnoException).code !== 'ERR_MODULE_NOT_FOUND') throw cause;
    throw new Error(`the AWS provider needs the AWS SDK; install it with: ${INSTALL}`, { cause });
  }
}

type Plugin = NonNullable<
  Parameters<typeof CredentialProviders.fromTemporaryCredentials>[0]['clientPlugins']
>[number];

/** The headers of cloud-provider-aws, for a trust policy that tests aws:SourceAccount or aws:SourceArn. */
function sourceHeaders(roleArn: string, sourceArn: string | undefined): Plugin {
  const headers = {
    'x-amz-source-account': roleArn.split(':')[4] ?? '',
    ...(sourceArn && { 'x-amz-source-arn': sourceArn }),
  };
  return {
    applyToStack: (stack) =>
      stack.add(
        (next) => (call) => {
          Object.assign((call.request as { headers: object }).headers, headers);
          return next(call);
        },
        { step: 'build' },
      ),
  };
}

/** Loads the optional SDK packages. Gives a function that makes the clients once the region is known. */
export async function loadSdk({
  RoleARN,
  SourceARN,
  overrides,
}: Config): Promise<(region: string) => Clients> {
  checkNodeVersion();
  const [elb, classic, ec2, providers] = await importSdk(RoleARN !== undefined);
  return (region) => {
    const placeOf = (client: keyof Clients | 'sts'): { region: string; endpoint?: string } => {
      const override = overrideFor(overrides, client, region);
      return { region: override?.SigningRegion ?? region, endpoint: override?.URL };
    };
    const credentials = providers?.fromTemporaryCredentials({
      params: { RoleArn: RoleARN, RoleSessionName: 'kube-ccm' },
      clientConfig: placeOf('sts'),
      clientPlugins: [sourceHeaders(RoleARN ?? '', SourceARN)],
    });
    // The SDK's own retries sleep through an abort, so AwsApi does the retrying.
    const common = { credentials, maxAttempts: 1 };
    return {
      elb: new elb.ElasticLoadBalancingV2({ ...common, ...placeOf('elb') }),
      classic: new classic.ElasticLoadBalancing({ ...common, ...placeOf('classic') }),
      ec2: new ec2.EC2({ ...common, ...placeOf('ec2') }),
    };
  };
}
