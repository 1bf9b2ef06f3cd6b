#!/usr/bin/env node
import { runCloudControllerManager } from '../cli/index.js';
import { awsFlags } from '../providers/aws/tagging/flags.js';

await runCloudControllerManager({
  name: 'kube-ccm-aws',
  flags: awsFlags,
  // Loaded only now, so that --help and a mistyped flag are quick.
  createCloud: async (context) => (await import('../providers/aws/index.js')).createAwsCloud(context),
});
