import { networkInterfaces } from 'node:os';
import { run } from '../../support/processes.js';

// These tests change routes, and start programs that would otherwise look for a real cloud.
if (Object.keys(networkInterfaces()).length > 0) throw new Error('run this file under `unshare --net`');
await run('ip', ['link', 'set', 'lo', 'up']);
