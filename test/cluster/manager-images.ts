import { join } from 'node:path';
import { buildahIn } from '../support/deploy/buildah.js';
import { imageDrive } from './image-drive.js';

export const REST_CLOUD_IMAGE = 'localhost/rest-cloud-ccm:1';
export const AWS_IMAGE = 'localhost/kube-ccm-aws:1';

/** Builds both from their Dockerfiles, in this directory, and gives their drives. */
export async function managerImages(directory: string): Promise<string[]> {
  const { makeBaseImage, buildRestCloud, buildAws } = buildahIn(directory);
  await makeBaseImage();
  await Promise.all([buildRestCloud(REST_CLOUD_IMAGE), buildAws(AWS_IMAGE)]);
  const [restCloud, aws] = [join(directory, 'rest-cloud.drive'), join(directory, 'aws.drive')];
  await imageDrive(directory, REST_CLOUD_IMAGE, restCloud);
  await imageDrive(directory, AWS_IMAGE, aws);
  return [restCloud, aws];
}
