import com.sun.management.OperatingSystemMXBean;
import java.io.IOException;
import java.lang.management.ManagementFactory;
import java.time.Instant;
import java.time.LocalDateTime;
import java.time.OffsetDateTime;
import java.time.ZoneOffset;
import java.time.format.DateTimeFormatter;
import java.util.Locale;
import org.apache.flink.api.common.eventtime.WatermarkStrategy;
import org.apache.flink.api.common.functions.MapFunction;
import org.apache.flink.api.common.typeinfo.TypeInformation;
import org.apache.flink.configuration.Configuration;
import org.apache.flink.connector.file.sink.FileSink;
import org.apache.flink.connector.file.src.FileSource;
import org.apache.flink.connector.file.src.reader.TextLineInputFormat;
import org.apache.flink.core.fs.Path;
import org.apache.flink.core.io.SimpleVersionedSerializer;
import org.apache.flink.formats.parquet.row.ParquetRowDataBuilder;
import org.apache.flink.shaded.jackson2.com.fasterxml.jackson.core.JsonFactory;
import org.apache.flink.shaded.jackson2.com.fasterxml.jackson.core.JsonParser;
import org.apache.flink.streaming.api.environment.StreamExecutionEnvironment;
import org.apache.flink.streaming.api.functions.sink.filesystem.BucketAssigner;
import org.apache.flink.streaming.api.functions.sink.filesystem.OutputFileConfig;
import org.apache.flink.streaming.api.functions.sink.filesystem.bucketassigners.SimpleVersionedStringSerializer;
import org.apache.flink.table.api.DataTypes;
import org.apache.flink.table.data.GenericRowData;
import org.apache.flink.table.data.RowData;
import org.apache.flink.table.data.StringData;
import org.apache.flink.table.data.TimestampData;
import org.apache.flink.table.types.DataType;
import org.apache.flink.table.types.logical.RowType;

/**
 * The benchmark's two Parquet jobs on Flink's FileSink, tuned as an expert would: one chained task, object reuse,
 * hand-written parsers, Flink's own row writer with Snappy, and a checkpoint every ten seconds.
 *
 * <p>{@code FlinkJob access|json CHECKPOINT_DIR (INPUT OUTPUT)...} runs one job for each pair, in one JVM, and
 * prints the CPU and wall seconds of each.
 */
public class FlinkJob {
  private static final DataType TEXT = DataTypes.STRING();
  private static final RowType ACCESS =
      row(
          "ts remote_addr remote_user method path protocol status bytes referer user_agent",
          DataTypes.TIMESTAMP(3), TEXT, TEXT, TEXT, TEXT, TEXT, DataTypes.INT(), DataTypes.BIGINT(), TEXT, TEXT);
  private static final RowType EVENT =
      row(
          "ts level rid user_id ip path status latency_ms cached message",
          DataTypes.TIMESTAMP(3), TEXT, TEXT, DataTypes.BIGINT(), TEXT, TEXT, DataTypes.INT(), DataTypes.DOUBLE(),
          DataTypes.BOOLEAN(), TEXT);
  /** An event's `app` follows its columns: it names the directory, and is not written. */
  private static final int APP = 10;

  private static RowType row(String names, DataType... types) {
    DataTypes.Field[] fields = new DataTypes.Field[types.length];
    for (int i = 0; i < types.length; i++) {
      fields[i] = DataTypes.FIELD(names.split(" ")[i], types[i]);
    }
    return (RowType) DataTypes.ROW(fields).getLogicalType();
  }

  static class AccessParser implements MapFunction<String, RowData> {
    private static final DateTimeFormatter STAMP = DateTimeFormatter.ofPattern("dd/MMM/yyyy:HH:mm:ss Z", Locale.US);
    private String line, lastStamp;
    private long lastMillis;
    private int at;

    /** The text up to `end`; then skips `gap` characters. */
    private String until(char end, int gap) {
      int from = at, to = line.indexOf(end, from);
      at = to + gap;
      return line.substring(from, to);
    }

    private StringData field(char end, int gap) {
      String text = until(end, gap);
      return text.equals("-") ? null : StringData.fromString(text);
    }

    @Override
    public RowData map(String record) {
      line = record;
      at = 0;
      StringData address = field(' ', 3), user = field(' ', 2);
      String stamp = until(']', 3);
      if (!stamp.equals(lastStamp)) {
        lastMillis = OffsetDateTime.parse(stamp, STAMP).toInstant().toEpochMilli();
        lastStamp = stamp;
      }
      return GenericRowData.of(
          TimestampData.fromEpochMillis(lastMillis), address, user, field(' ', 1), field(' ', 1), field('"', 2),
          Integer.valueOf(until(' ', 1)), Long.valueOf(until(' ', 2)), field('"', 3), field('"', 1));
    }
  }

  static class EventParser implements MapFunction<String, RowData> {
    private static final JsonFactory JSON = new JsonFactory();

    @Override
    public RowData map(String record) throws IOException {
      GenericRowData row = new GenericRowData(APP + 1);
      try (JsonParser json = JSON.createParser(record)) {
        json.nextToken();
        for (String key; (key = json.nextFieldName()) != null; ) {
          json.nextToken();
          switch (key) {
            case "ts" -> row.setField(0, TimestampData.fromInstant(Instant.parse(json.getText())));
            case "level" -> row.setField(1, StringData.fromString(json.getText()));
            case "rid" -> row.setField(2, StringData.fromString(json.getText()));
            case "user_id" -> row.setField(3, json.getLongValue());
            case "ip" -> row.setField(4, StringData.fromString(json.getText()));
            case "path" -> row.setField(5, StringData.fromString(json.getText()));
            case "status" -> row.setField(6, json.getIntValue());
            case "latency_ms" -> row.setField(7, json.getDoubleValue());
            case "cached" -> row.setField(8, json.getBooleanValue());
            case "message" -> row.setField(9, StringData.fromString(json.getText()));
            case "app" -> row.setField(APP, StringData.fromString(json.getText()));
            default -> json.skipChildren();
          }
        }
      }
      return row;
    }
  }

  static class Buckets implements BucketAssigner<RowData, String> {
    private static final DateTimeFormatter HOURLY = DateTimeFormatter.ofPattern("'dt='yyyy-MM-dd'/hour='HH");
    private long hour = -1;
    private String directory;

    @Override
    public String getBucketId(RowData row, Context context) {
      long rowHour = row.getTimestamp(0, 3).getMillisecond() / 3_600_000;
      if (rowHour != hour) {
        hour = rowHour;
        directory = HOURLY.format(LocalDateTime.ofEpochSecond(hour * 3600, 0, ZoneOffset.UTC));
      }
      return row.getArity() > APP ? directory + "/app=" + row.getString(APP) : directory;
    }

    @Override
    public SimpleVersionedSerializer<String> getSerializer() {
      return SimpleVersionedStringSerializer.INSTANCE;
    }
  }

  private static void ship(boolean access, String checkpoints, String input, String output) throws Exception {
    Configuration settings = new Configuration();
    settings.setString("execution.checkpointing.interval", "10 s");
    settings.setString("execution.checkpointing.dir", "file://" + checkpoints);
    settings.setString("pipeline.object-reuse", "true");
    settings.setString("restart-strategy.type", "none");
    for (String server : new String[] {"rest.bind-address", "jobmanager.bind-host", "taskmanager.bind-host"}) {
      settings.setString(server, "127.0.0.1");
    }
    var parquet = new org.apache.hadoop.conf.Configuration(false);
    parquet.set("parquet.compression", "SNAPPY");

    var env = StreamExecutionEnvironment.createLocalEnvironment(1, settings);
    var lines = FileSource.forRecordStreamFormat(new TextLineInputFormat(), new Path("file://" + input)).build();
    var writer = ParquetRowDataBuilder.createWriterFactory(access ? ACCESS : EVENT, parquet, true);
    env.fromSource(lines, WatermarkStrategy.noWatermarks(), "lines")
        .map(access ? new AccessParser() : new EventParser(), TypeInformation.of(RowData.class))
        .sinkTo(
            FileSink.forBulkFormat(new Path(output), writer)
                .withBucketAssigner(new Buckets())
                .withOutputFileConfig(OutputFileConfig.builder().withPartSuffix(".parquet").build())
                .build());
    env.execute();
  }

  public static void main(String[] args) throws Exception {
    OperatingSystemMXBean system = ManagementFactory.getPlatformMXBean(OperatingSystemMXBean.class);
    for (int i = 2; i < args.length; i += 2) {
      long cpu = system.getProcessCpuTime(), wall = System.nanoTime();
      ship(args[0].equals("access"), args[1], args[i], args[i + 1]);
      System.out.println((system.getProcessCpuTime() - cpu) / 1e9 + " " + (System.nanoTime() - wall) / 1e9);
    }
    System.exit(0);
  }
}
