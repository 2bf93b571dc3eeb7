<configuration>
  <property><name>mapreduce.framework.name</name><value>yarn</value></property>
  <property><name>mapreduce.application.classpath</name><value>$HADOOP_HOME/share/hadoop/tools/lib/*</value></property>
  <property><name>yarn.app.mapreduce.am.resource.mb</name><value>1024</value></property>
  <property><name>yarn.app.mapreduce.am.command-opts</name><value>@$HADOOP_HOME/java-options</value></property>
  <property><name>mapreduce.map.java.opts</name><value>@$HADOOP_HOME/java-options</value></property>
</configuration>
