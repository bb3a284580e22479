"""Where draws come from: simulators, Gymnasium environments and known tables."""
