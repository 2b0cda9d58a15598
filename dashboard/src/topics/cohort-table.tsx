import { type Column, Table } from '../ui/table';

interface Cohort {
  cohort: string;
  provider: string;
}

/** Each cohort's name and provider, and then `columns`. */
export function CohortTable<Row extends Cohort>({ rows, columns }: { rows: Row[]; columns: Column<Row>[] }) {
  return (
    <Table
      rows={rows}
      columns={[
        { title: 'Cohort', kind: 'lead', cell: ({ cohort }) => cohort },
        { title: 'Provider', cell: ({ provider }) => provider },
        ...columns,
      ]}
      keyOf={({ provider, cohort }) => `${provider} ${cohort}`}
    />
  );
}
