/** The flags of cloud-provider-aws's tagging controller. Give them to `runCloudControllerManager` as `flags`. */
export const awsFlags = {
  tags: {
    type: 'list',
    description: 'The tags that the tagging controller puts on instances, as key=value.',
  },
  resources: { type: 'list', description: 'What the tagging controller tags. Only instance is known.' },
  'tagging-controller-concurrent-node-syncs': {
    type: 'integer',
    default: 1,
    description: 'How many Nodes are tagged at a time.',
  },
  'tagging-controller-rate-limit': {
    type: 'string',
    description: "The most tagging requests in a second. With 0, only AWS's own limits apply.",
  },
  'tagging-controller-burst-limit': {
    type: 'integer',
    description: 'How many tagging requests may go at once. The rate limit applies only with this flag.',
  },
} as const;
