import { z } from 'zod';
import { annotation } from '../contract/annotation-schemas.js';
import type { CloudProvider } from '../contract/contract.js';
import { messageOf } from '../util/error-text.js';
import { parseDocument } from '../util/yaml.js';
import { FakeCloudProvider } from '../testing/fake-provider.js';

const schema = z.strictObject({ ipMode: annotation.enum(['VIP', 'Proxy']).nullish() });

export function createFakeProvider(cloudConfig = ''): CloudProvider {
  try {
    return new FakeCloudProvider({ ipMode: parseDocument(cloudConfig, schema).ipMode ?? undefined });
  } catch (error) {
    throw new Error(`--cloud-config: ${messageOf(error)}; the fake provider reads only ipMode`, {
      cause: error,
    });
  }
}
