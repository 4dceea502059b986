import java.io.BufferedReader;
import java.io.InputStreamReader;
import java.io.PrintStream;
import java.util.ArrayList;
import java.util.List;
import org.apache.hadoop.hive.conf.HiveConf;
import org.apache.hadoop.hive.ql.Driver;
import org.apache.hadoop.hive.ql.session.SessionState;
import org.json.JSONArray;
import org.json.JSONObject;

/**
 * Hive's own parser, input formats and SerDes, with no cluster: DDL, and queries that need no job.
 *
 * <p>Each line of input is a statement. Each line of output is {"rows": [...]} or {"error": "..."}.
 */
public class HiveQl {
  public static void main(String[] arguments) throws Exception {
    PrintStream answers = System.out;
    System.setOut(System.err);
    HiveConf conf = configuration(arguments[0]);
    SessionState.start(conf);
    BufferedReader statements = new BufferedReader(new InputStreamReader(System.in));
    for (String statement; (statement = statements.readLine()) != null; ) {
      try {
        answers.println(new JSONObject().put("rows", new JSONArray(run(conf, statement))));
      } catch (Exception e) {
        e.printStackTrace();
        answers.println(new JSONObject().put("error", e.toString()));
      }
    }
    System.exit(0);
  }

  private static HiveConf configuration(String scratch) {
    HiveConf conf = new HiveConf(SessionState.class);
    conf.set("hive.exec.scratchdir", "file:" + scratch);
    conf.set("hive.execution.engine", "mr");
    conf.set("hive.cbo.enable", "false");
    conf.set("hive.fetch.task.conversion.threshold", "-1");
    conf.set("hive.materializedview.rewriting", "false");
    conf.set("hive.query.results.cache.enabled", "false");
    return conf;
  }

  private static List<String> run(HiveConf conf, String statement) throws Exception {
    Driver driver = new Driver(conf);
    // Hive 4 throws on a failure. Before it, a failure is an exception or a response with a code.
    String response = driver.run(statement).toString();
    if (response.contains("FAILED")) {
      throw new IllegalArgumentException(response);
    }
    List<String> rows = new ArrayList<>();
    for (List<String> page = new ArrayList<>(); driver.getResults(page); page.clear()) {
      rows.addAll(page);
    }
    driver.close();
    return rows;
  }
}
