// This part shows what a machine says that it is made of.
import {h} from './dom.js';
import {badge, facts, table} from './parts.js';

// A disk's label counts in thousands, and has three digits.
function diskSize(bytes) {
  const [unit, name] = [[1e12, 'TB'], [1e9, 'GB']].find(([least]) => bytes >= least) ?? [1e6, 'MB'];
  const step = unit / 10 ** (2 - Math.max(0, Math.floor(Math.log10(bytes / unit))));
  return `${Number((Math.floor(bytes / step) * step / unit).toFixed(2))} ${name}`;
}

const joined = (...parts) => parts.filter(Boolean).join(', ');

function diskRow(disk, chosen) {
  const barred = disk.transport === 'usb' || disk.removable || disk.read_only;
  const cell = (label, text) => h('td.wide', {'data-label': label}, text);
  return h('tr', {key: disk.name}, h('td.mono.wide', disk.path),
    h('td', disk.path === chosen ? badge('good', 'chosen') : barred && badge('idle', 'never matches')),
    cell('size', diskSize(disk.size)),
    cell('kind', joined(disk.transport, disk.rotational ? 'rotational' : 'solid-state', disk.removable && 'removable',
      disk.read_only && 'read-only')),
    cell('model', disk.model), cell('serial', joined(disk.serial, disk.wwn)));
}

export function hardware({hardware: i, disk: chosen}) {
  const processors = i.processors > 1 ? `${i.processors} × ${i.processor ?? 'processor'}` : i.processor;
  return [
    facts(['Maker', i.maker], ['Model', i.model], ['Firmware version', i.firmware],
      ['Processors', joined(processors, i.threads > 1 && `${i.threads} threads`)],
      ['Memory', i.memory && `${(i.memory / 2 ** 30).toFixed(1)} GiB`]),
    i.nics && table('files nics', ['NIC', 'Name', 'Driver'], i.nics.map((nic) => h('tr', {key: nic.name},
      h('td.mono', nic.mac), h('td', nic.name), h('td.wide', joined(nic.driver, nic.speed && `${nic.speed} Mb/s`))))),
    i.disks ? table('files disks', ['Disk', 'Install', 'Size', 'Kind', 'Model', 'Serial'],
      i.disks.map((disk) => diskRow(disk, chosen)))
      : h('p.sub', i.source === 'loader' ? 'Its disks are not known until an installer or its agent has run.'
        : 'It has no disk.'),
  ];
}
