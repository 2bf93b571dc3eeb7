<configuration>
  <property><name>fs.defaultFS</name><value>hdfs://localhost:8020</value></property>
  <property><name>dfs.replication</name><value>1</value></property>
</configuration>
