// A binary heap in a stored list. Numbers mostly come in rising order, and adding one of those reads a single item.
import type { BigList } from '../big-list.ts';

export function addToHeap(heap: BigList<number>, number: number): void {
  let place = heap.push(number) - 1;
  for (; place > 0 && heap.at((place - 1) >> 1)! > number; place = (place - 1) >> 1) {
    heap.set(place, heap.at((place - 1) >> 1)!);
  }
  heap.set(place, number);
}

export function removeLeast(heap: BigList<number>): void {
  const last = heap.pop()!;
  if (heap.length === 0) return;
  let place = 0;
  for (let child = 1; child < heap.length; child = 2 * place + 1) {
    if (child + 1 < heap.length && heap.at(child + 1)! < heap.at(child)!) child++;
    if (heap.at(child)! >= last) break;
    heap.set(place, heap.at(child)!);
    place = child;
  }
  heap.set(place, last);
}
