package org.apache.thrift.transport;

import java.io.IOException;
import java.io.UncheckedIOException;
import java.net.InetAddress;
import java.net.InetSocketAddress;
import java.net.ServerSocket;

/** Stands in for Thrift's listener, to keep Hive 2 and 3 on loopback: they have no setting for that. */
public class TServerSocket extends TServerTransport {
  private final ServerSocket listener;

  public TServerSocket(InetSocketAddress everyInterface) throws IOException {
    listener = new ServerSocket(everyInterface.getPort(), 0, InetAddress.getLoopbackAddress());
  }

  @Override
  public void listen() {}

  @Override
  protected TTransport acceptImpl() throws TTransportException {
    try {
      return new TSocket(listener.accept());
    } catch (IOException e) {
      throw new TTransportException(e);
    }
  }

  @Override
  public void close() {
    try {
      listener.close();
    } catch (IOException e) {
      throw new UncheckedIOException(e);
    }
  }
}
