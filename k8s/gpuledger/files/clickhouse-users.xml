<!-- The users of the ClickHouse that the chart's trial and the Compose file bring. -->
<clickhouse>
  <profiles>
    <gpuledger_reader>
      <readonly>2</readonly>
    </gpuledger_reader>
  </profiles>
  <users>
    <gpuledger>
      <password from_env="WRITER_PASSWORD"/>
      <networks><ip>::/0</ip></networks>
      <profile>default</profile>
      <grants>
        <query>GRANT ALL ON gpuledger.*</query>
        <query>GRANT TABLE ENGINE ON MergeTree</query>
        <query>GRANT TABLE ENGINE ON ReplacingMergeTree</query>
        <query>GRANT TABLE ENGINE ON AggregatingMergeTree</query>
        <query>GRANT TABLE ENGINE ON Null</query>
      </grants>
    </gpuledger>
    <gpuledger_reader>
      <password from_env="READER_PASSWORD"/>
      <networks><ip>::/0</ip></networks>
      <profile>gpuledger_reader</profile>
      <grants><query>GRANT SELECT ON gpuledger.*</query></grants>
    </gpuledger_reader>
  </users>
</clickhouse>
