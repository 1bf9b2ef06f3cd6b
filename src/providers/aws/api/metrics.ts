import { Counter, Histogram } from 'prom-client';

export interface Metrics {
  readonly seconds: Histogram;
  readonly errors: Counter;
  readonly throttles: Counter;
  readonly statuses: Counter;
}

/** The names and labels are those of cloud-provider-aws. */
export function createMetrics(registry: { registerMetric(metric: never): void } | undefined): Metrics {
  const perRequest = { labelNames: ['request'], registers: [] };
  const metrics = {
    seconds: new Histogram({
      name: 'cloudprovider_aws_api_request_duration_seconds',
      help: 'Time that AWS requests took.',
      ...perRequest,
    }),
    errors: new Counter({
      name: 'cloudprovider_aws_api_request_errors',
      help: 'AWS requests that failed, other than with "not found".',
      ...perRequest,
    }),
    throttles: new Counter({
      name: 'cloudprovider_aws_api_throttled_requests_total',
      help: 'AWS requests that were throttled.',
      labelNames: ['operation_name'],
      registers: [],
    }),
    statuses: new Counter({
      name: 'cloudprovider_aws_api_response_status_total',
      help: 'AWS requests whose last attempt was answered with an error status.',
      labelNames: ['service', 'operation', 'status_code'],
      registers: [],
    }),
  };
  for (const metric of Object.values(metrics)) registry?.registerMetric(metric as never);
  return metrics;
}
