import { parseArgs } from 'node:util';

const USAGE = `Runs Kubernetes' LoadBalancer tests on two real Nodes.

  npm run test:e2e -- [OPTIONS] --provider=ecmp|haproxy
  npm run test:e2e -- [OPTIONS] -- COMMAND...      Your own manager. It also gets --kubeconfig.

  --focus=REGEXP   Run only the tests whose names match.
  --parallel=N     How many tests run at once. Default 2.
  --minutes=N      Cut a test off after so long. Default 25.`;

export interface E2eOptions {
  /** A provider of this project, or the command of another manager. */
  readonly manager: 'ecmp' | 'haproxy' | readonly string[];
  readonly focus: RegExp;
  readonly parallel: number;
  readonly minutes: number;
}

function positive(flag: string, text: string): number {
  if (!/^[1-9]\d*$/.test(text)) throw new Error(`--${flag}: "${text}" is not a whole number above 0`);
  return Number(text);
}

function parse(): E2eOptions {
  const { values, positionals } = parseArgs({
    allowPositionals: true,
    options: {
      provider: { type: 'string' },
      focus: { type: 'string', default: '' },
      parallel: { type: 'string', default: '2' },
      minutes: { type: 'string', default: '25' },
    },
  });
  const { provider } = values;
  if (provider !== undefined && provider !== 'ecmp' && provider !== 'haproxy')
    throw new Error(`--provider: "${provider}" is neither ecmp nor haproxy`);
  if (Boolean(provider) === positionals.length > 0) throw new Error('give either --provider or a command');
  return {
    manager: provider ?? positionals,
    focus: new RegExp(values.focus, 'i'),
    parallel: positive('parallel', values.parallel),
    minutes: positive('minutes', values.minutes),
  };
}

/** Ends the process if the command line is wrong. */
export function readOptions(): E2eOptions {
  try {
    return parse();
  } catch (error) {
    console.error(`${(error as Error).message}\n\n${USAGE}`);
    process.exit(2);
  }
}
