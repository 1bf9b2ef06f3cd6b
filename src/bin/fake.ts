import { z } from 'zod';
import { annotation } from '../contract/annotation-schemas.js';
import type { CloudProvider } from '../contract/contract.js';
import { SERVICE_FEATURES } from '../controllers/service/sync/features.js';
import { messageOf } from '../util/error-text.js';
import { parseDocument } from '../util/yaml.js';
import { FakeCloudProvider } from '../testing/fake-provider.js';

const schema = z.strictObject({ ipMode: annotation.enum(['VIP', 'Proxy']).nullish() });

export function createFakeProvider(cloudConfig = ''): CloudProvider {
  try {
    const ipMode = parseDocument(cloudConfig, schema).ipMode ?? undefined;
    return new FakeCloudProvider({ ipMode, serviceFeatures: SERVICE_FEATURES });
  } catch (error) {
    throw new Error(`--cloud-config: ${messageOf(error)}; the fake provider reads only ipMode`, {
      cause: error,
    });
  }
}
