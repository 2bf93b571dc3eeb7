import java.io.File;
import org.apache.hadoop.conf.Configuration;
import org.apache.hadoop.fs.Path;
import org.apache.hadoop.fs.permission.FsPermission;
import org.apache.hadoop.hdfs.MiniDFSCluster;
import org.apache.hadoop.yarn.conf.YarnConfiguration;
import org.apache.hadoop.yarn.server.MiniYARNCluster;

/** HDFS and YARN with one node each, set up by the files in yarn/. It creates the file `ready` once both are. */
public class MiniCluster {
  public static void main(String[] arguments) {
    try {
      Configuration settings = new YarnConfiguration();
      MiniDFSCluster hdfs = new MiniDFSCluster.Builder(settings, new File("hdfs")).nameNodePort(8020).build();
      hdfs.waitActive();
      hdfs.getFileSystem().mkdirs(new Path("/tmp"));
      hdfs.getFileSystem().setPermission(new Path("/tmp"), new FsPermission("1777"));
      MiniYARNCluster yarn = new MiniYARNCluster("yarn", 1, 1, 1);
      yarn.init(settings);
      yarn.start();
      if (!yarn.waitForNodeManagersToConnect(120_000)) throw new IllegalStateException("no node has connected");
      new File("ready").createNewFile();
    } catch (Throwable failure) {
      // The servers' threads would keep a broken cluster alive.
      failure.printStackTrace();
      System.exit(1);
    }
  }
}
