#include "server/engine/stopwatch.h"

#include <algorithm>
#include <utility>

namespace zooparity {

void Stopwatch::Lap(const std::string& stage, const std::map<std::string, double>& parts) {
  const double before = std::exchange(booked_, Seconds()), lap = booked_ - before;
  double named = 0;
  for (const auto& [name, seconds] : parts) named += seconds;
  const double scale = named > lap ? lap / named : 1;
  for (const auto& [name, seconds] : parts) Add(name, seconds * scale);
  Add(stage, std::max(lap - named, 0.0));
}

void Stopwatch::Book(const std::string& stage, double seconds) {
  booked_ += seconds;
  Add(stage, seconds);
}

double Stopwatch::Seconds() const {
  return std::chrono::duration<double>(Clock::now() - began_).count();
}

void Stopwatch::Add(const std::string& stage, double seconds) {
  auto& stages = *timings_.mutable_stages();
  const auto found = std::ranges::find(stages, stage, &v1::Timings::Stage::name);
  v1::Timings::Stage& entry = found == stages.end() ? *stages.Add() : *found;
  entry.set_name(stage);
  entry.set_seconds(entry.seconds() + seconds);
}

}  // namespace zooparity
