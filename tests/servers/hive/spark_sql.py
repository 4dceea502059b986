"""Spark SQL on the metastore whose site files are in $HADOOP_CONF_DIR. It talks as HiveQl.java does."""

import json
import sys

from pyspark.sql import SparkSession

SETTINGS = {
    "spark.ui.enabled": "false",
    "spark.ui.showConsoleProgress": "false",
    "spark.driver.host": "127.0.0.1",
    "spark.driver.bindAddress": "127.0.0.1",
    "spark.driver.extraJavaOptions": "-XX:+UseSerialGC -XX:TieredStopAtLevel=1 -Duser.timezone=UTC",
    "spark.sql.session.timeZone": "UTC",
    "spark.sql.shuffle.partitions": "1",
    "spark.sql.codegen.wholeStage": "false",
}


def main() -> None:
    builder = SparkSession.Builder().master("local[1]").enableHiveSupport()
    spark = builder.config(map=dict(SETTINGS)).getOrCreate()
    for line in sys.stdin:
        try:
            rows = [json.dumps(row.asDict(), default=str) for row in spark.sql(line).collect()]
            print(json.dumps({"rows": rows}), flush=True)
        except Exception as error:
            print(json.dumps({"error": str(error)}), flush=True)
    spark.stop()


if __name__ == "__main__":
    main()
